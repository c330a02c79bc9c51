import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { link, stepQuery } from "../data/route";
import type { Finding, Stage } from "../data/types";
import {
  capitalised,
  count,
  duration,
  enumWords,
  jobNumber,
  percent,
  plural,
  whereIs,
} from "../data/words";
import { Swatch } from "./theme";

const SHOWN_FINDINGS = 3;
const SHOWN_STEPS = 6;
const URGENT = ["KIND_HANG", "KIND_STUCK", "KIND_FAILURES", "KIND_OUT_OF_MEMORY"];

/** Undefined if the step cannot be opened. */
export type StepLink = (series: string, index: string, ownCount?: string) => string | undefined;

export function kindName(kind: string): string {
  return capitalised(enumWords(kind).replace(/[cg]pu/, (word) => word.toUpperCase()));
}

export function KindTag({ finding }: { finding: Finding }): JSX.Element {
  const name = kindName(finding.kind);
  if (finding.kind === "KIND_TYPICAL") return <span class="tag">{name}</span>;
  return <span class={URGENT.includes(finding.kind) ? "tag bad" : "tag warn"}>{name}</span>;
}

function StageTable({ stages }: { stages: Stage[] }): JSX.Element {
  const columns = [
    "Items a second",
    "An item",
    "At once",
    "Busy",
    "Starved",
    "Held back",
    "CPU",
    "GIL",
    "I/O",
    "Lock",
    "Run queue",
  ];
  return (
    <div class="scroll">
      <table aria-label="Stages">
        <thead>
          <tr>
            <th>Stage</th>
            <th>Its threads’ time</th>
            {columns.map((name) => (
              <th key={name} class="number">
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {stages.map((stage, i) => (
            <tr key={i}>
              <td>
                <code>{stage.name}</code>{" "}
                {stage.isBottleneck && <span class="tag warn">Bottleneck</span>}
              </td>
              <td>
                <span class="stack">
                  <i style={{ width: percent(stage.busy), background: "var(--cpu)" }} />
                  <i style={{ width: percent(stage.starved), background: "var(--blocked)" }} />
                  <i style={{ width: percent(stage.heldBack), background: "var(--run-queue)" }} />
                </span>
              </td>
              {[
                stage.itemsPerSecond === undefined
                  ? "–"
                  : count(Number(stage.itemsPerSecond.toPrecision(3))),
                stage.itemNs === undefined ? "–" : duration(stage.itemNs),
                stage.concurrency,
                percent(stage.busy),
                percent(stage.starved),
                stage.waitsAreMerged ? "?" : percent(stage.heldBack),
                ...[stage.cpu, stage.gil, stage.io, stage.lock, stage.runQueue].map(percent),
              ].map((text, column) => (
                <td key={column} class="number">
                  {text}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      <p class="legend">
        <Swatch color="var(--cpu)" label="Busy" />
        <Swatch color="var(--blocked)" label="Starved" />
        <Swatch color="var(--run-queue)" label="Held back" />
        <span>
          The last five columns divide the busy time.
          {stages.some((stage) => stage.waitsAreMerged) && " ? is part of Starved."}
        </span>
      </p>
    </div>
  );
}

/** A job's finding leads to the run and the step of its rank. */
function RankLinks({ finding, stepLink }: { finding: Finding; stepLink?: StepLink }): JSX.Element {
  const { runId, rank, series } = finding;
  const toStep: StepLink | undefined = runId
    ? (name, index, ownCount) => link(["runs", runId], { name, ...stepQuery(index, ownCount) })
    : stepLink;
  const steps = finding.kind === "KIND_STRAGGLER" ? finding.stepNumbers : [];
  return (
    <p class="chips">
      {runId && (
        <a href={link(["runs", runId])}>{rank === undefined ? "Its run" : `Rank ${rank}`}</a>
      )}
      {toStep &&
        steps.slice(0, SHOWN_STEPS).map(({ index, jobIndex, rankIndex }) => (
          <a
            key={index}
            href={toStep(series, index, jobIndex === undefined ? rankIndex : undefined)}
          >
            Step {count(jobIndex ?? rankIndex ?? index)}
          </a>
        ))}
    </p>
  );
}

function Evidence({ finding, stepLink }: { finding: Finding; stepLink?: StepLink }): JSX.Element {
  // A step that hangs is not stored until it ends.
  const indexes = finding.kind === "KIND_HANG" ? [] : finding.stepIndexes.slice(0, SHOWN_STEPS);
  const more = Math.max(Number(finding.stepCount), finding.stepIndexes.length) - indexes.length;
  // A finding's text has the job's numbers, and the chart has the indexes.
  const remark = (index: string): string => {
    const number = jobNumber(finding.stepNumbers.find((step) => step.index === index));
    return number && number !== index ? ` (the job’s ${number})` : "";
  };
  const isOfRank = Boolean(finding.runId) || finding.kind === "KIND_STRAGGLER";
  return (
    <>
      {isOfRank && <RankLinks finding={finding} stepLink={stepLink} />}
      {!isOfRank && stepLink && indexes.length > 0 && (
        <p class="chips">
          {indexes.map((index) => (
            <a key={index} href={stepLink(finding.series, index)}>
              Step {count(index)}
              {remark(index)}
            </a>
          ))}
          {more > 0 && <span>and {count(more)} more</span>}
        </p>
      )}
      {finding.groups.map((group, i) => (
        <details key={i} open={i === 0}>
          <summary>
            {plural(group.threadCount, "thread")}: {group.text}
          </summary>
          <pre>{group.stack.map((place) => `${place.function}  ${whereIs(place)}`).join("\n")}</pre>
        </details>
      ))}
    </>
  );
}

export function Findings({
  findings,
  stepLink,
}: {
  findings: Finding[];
  stepLink?: StepLink;
}): JSX.Element {
  const [showsAll, setShowsAll] = useState(false);
  const seriesCount = new Set(findings.map((finding) => finding.series).filter(Boolean)).size;
  const hidden = showsAll ? 0 : findings.length - SHOWN_FINDINGS;
  return (
    <>
      <ol class="findings">
        {findings.slice(0, showsAll ? undefined : SHOWN_FINDINGS).map((finding) => (
          <li key={finding.id}>
            <KindTag finding={finding} />
            <div>
              <p>
                {seriesCount > 1 && finding.series && <code>{finding.series}: </code>}
                {finding.text}
              </p>
              {finding.advice && <p class="muted">Try: {finding.advice}</p>}
              <Evidence finding={finding} stepLink={stepLink} />
            </div>
            {finding.stages.length > 0 && <StageTable stages={finding.stages} />}
          </li>
        ))}
      </ol>
      {hidden > 0 && (
        <button class="quiet" onClick={() => setShowsAll(true)}>
          Show {hidden} more
        </button>
      )}
    </>
  );
}
