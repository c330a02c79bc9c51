// One step, or a range of them: what was chosen, and the data that its cards need.
import type { JSX } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { columnsOf } from "../charts/step_plot";
import { apiPath } from "../data/api";
import { amended, ownCountIn, type Range, rangeQuery, type Route } from "../data/route";
import type {
  CallTree,
  Chart,
  Finding,
  Profile,
  Step,
  StepExplanation,
  StoredRun,
} from "../data/types";
import { type Resource, useApi } from "../data/use_api";
import { bytes, count, duration, exactTime, jobNumber, plural, signedBytes } from "../data/words";
import { Card, Empty, Figures, Loaded } from "../parts/basics";
import { ExportMenu } from "../parts/export_menu";
import { Findings } from "../parts/findings";
import { ProfileCards, Verdict } from "./profile_cards";

/** More steps than this are merged only on request. */
const MERGED_AT_ONCE = 50_000;

interface Selection {
  run: StoredRun;
  query: Route["query"];
  findings: Finding[];
}

export function useTypical(run: StoredRun): Profile | undefined {
  // While a run is live, what is typical is found again each time that it has doubled.
  const doublings = Math.floor(Math.log2(Number(run.summary.stepCount) + 1));
  const path = apiPath(["runs", run.id, "typical"], { name: run.summary.mainSeries });
  const { data } = useApi<{ profile: Profile }>(`${path}#${doublings}`, { keep: true });
  return data?.profile.stepCount === "0" ? undefined : data?.profile;
}

function useExplanation(
  run: StoredRun,
  range?: Range,
): Resource<{ explanation?: StepExplanation }> {
  const query = { name: run.summary.mainSeries, ...rangeQuery(range) };
  return useApi(range && apiPath(["runs", run.id, "explanation"], query));
}

function Tools({
  run,
  range,
  close,
}: {
  run: StoredRun;
  range: Range;
  close: string;
}): JSX.Element {
  return (
    <>
      <ExportMenu
        runId={run.id}
        label="Export"
        query={{ name: run.summary.mainSeries, ...rangeQuery(range) }}
      />
      <a class="button" href={amended({ [close]: undefined, thread: undefined })}>
        Close
      </a>
    </>
  );
}

export function StepFacts({ step }: { step: Step }): JSX.Element {
  const remarks = [
    step.status === "STATUS_UNFINISHED" && "It was still open at the run’s end.",
    step.beganBeforeAttach && "It began before the attach, so its times are lower bounds.",
    step.incomplete && "Data was lost while it was open.",
    step.boundary === "BOUNDARY_SAMPLED" &&
      `Its boundaries are from samples${step.boundaryErrorNs === "0" ? "" : `, within ${duration(step.boundaryErrorNs)}`}.`,
  ].filter(Boolean);
  const { parent } = step;
  return (
    <>
      {step.status === "STATUS_FAILED" && (
        <p class="problem">
          <span>
            <b>Failed.</b> {step.failure}
          </span>
        </p>
      )}
      {step.command && <pre>{step.command}</pre>}
      {remarks.length > 0 && <p class="muted">{remarks.join(" ")}</p>}
      <Figures
        items={[
          ["The job’s step", jobNumber(step)],
          ["Began", exactTime(step.startUnixNs)],
          ["Thread", String(step.tid)],
          ["Rank", step.rank?.toString()],
          [
            "Inside",
            parent && (
              <a href={amended({ name: parent.name, step: parent.index, range: undefined })}>
                {parent.name} {parent.index}
              </a>
            ),
          ],
          ["Exit status", step.exitStatus?.toString()],
          ["Memory", step.residentBytes !== "0" && bytes(step.residentBytes)],
          ["Growth", step.residentBytes !== "0" && signedBytes(step.memoryGrowthBytes)],
          ["Page faults", step.pageFaults !== "0" && count(step.pageFaults)],
          ...step.attributes.map(({ name, ...value }): [string, string] => [
            name,
            String(Object.values(value)[0] ?? ""),
          ]),
        ]}
      />
    </>
  );
}

/** A rank's step goes by the number that it has in the other ranks too. */
function titleOfStep(run: StoredRun, index: number, query: Route["query"], step?: Step): string {
  if (step?.index !== String(index) || (step.rank ?? run.info.rank) === undefined)
    return `Step ${count(index)}`;
  const title = `Step ${count(step.jobIndex ?? ownCountIn(query) ?? index)}`;
  return step.rank === undefined ? title : `${title} of rank ${step.rank}`;
}

export function StepDetail({
  run,
  query,
  findings,
  index,
}: Selection & { index: number }): JSX.Element {
  const name = run.summary.mainSeries;
  const reply = useApi<{ step: Step; stacks: CallTree }>(
    apiPath(["runs", run.id, "steps", index], { name }),
    { keep: true },
  );
  const typical = useTypical(run);
  const { data } = reply;
  const explanation = useExplanation(run, data && { first: index, last: index });
  const profile = useMemo(
    () => data && { ...data.step, stepCount: "1", stacks: data.stacks },
    [data],
  );
  // The answer to a click must be seen, although findings or the chart may fill the window.
  useEffect(
    () => document.querySelector(".verdict + .stack")?.scrollIntoView({ block: "nearest" }),
    [Boolean(data)],
  );
  const about = findings.filter(
    (finding) => finding.series === name && finding.stepIndexes.includes(String(index)),
  );
  return (
    <>
      <Card
        title={titleOfStep(run, index, query, data?.step)}
        tools={<Tools run={run} range={{ first: index, last: index }} close="step" />}
      >
        <Loaded from={reply}>
          {({ step }) => (
            <>
              <Verdict profile={profile!} explanation={explanation}>
                {about.length > 0 && <Findings findings={about} />}
              </Verdict>
              <StepFacts step={step} />
            </>
          )}
        </Loaded>
      </Card>
      {profile && (
        <ProfileCards
          runId={run.id}
          query={query}
          profile={profile}
          typical={typical}
          step={profile}
          from={profile.startUnixNs}
          to={String(BigInt(profile.startUnixNs) + BigInt(profile.wallNs) + 1n)}
        />
      )}
    </>
  );
}

export function RangeDetail({
  run,
  query,
  range,
  chart,
}: Selection & { range: Range; chart?: Chart }): JSX.Element {
  const [wanted, setWanted] = useState("");
  const path = apiPath(["runs", run.id, "profile"], {
    name: run.summary.mainSeries,
    ...rangeQuery(range),
  });
  const size = Math.min(range.last - range.first + 1, Number(run.summary.stepCount));
  const asks = size > MERGED_AT_ONCE && wanted !== path;
  const reply = useApi<{ profile: Profile }>(asks ? undefined : path);
  const typical = useTypical(run);
  const profile = reply.data?.profile;
  const explanation = useExplanation(run, profile && profile.stepCount !== "0" ? range : undefined);
  const columns = chart ? columnsOf(chart) : [];
  const times = columns
    .flatMap((column) => [BigInt(column.startUnixNs), BigInt(column.endUnixNs)])
    .sort((a, b) => Number(a - b));
  return (
    <>
      <Card
        title={
          size === 1
            ? `Step ${count(range.first)}`
            : `Steps ${count(range.first)} to ${count(range.last)}`
        }
        tools={<Tools run={run} range={range} close="range" />}
      >
        {asks ? (
          <Empty>
            <p>Merging {plural(size, "step")} takes a while. Zoom in further, or</p>
            <button onClick={() => setWanted(path)}>Merge them all</button>
          </Empty>
        ) : (
          <Loaded from={reply}>
            {({ profile }) =>
              profile.stepCount === "0" ? (
                <Empty>There are no steps in that range.</Empty>
              ) : (
                <Verdict profile={profile} explanation={explanation} />
              )
            }
          </Loaded>
        )}
      </Card>
      {profile && times.length > 0 && (
        <ProfileCards
          runId={run.id}
          query={query}
          profile={profile}
          typical={typical}
          from={String(times[0])}
          to={String(times.at(-1)! + 1n)}
        />
      )}
    </>
  );
}
