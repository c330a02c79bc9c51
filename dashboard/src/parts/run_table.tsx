import type { ComponentChildren, JSX } from "preact";
import { apiPath, type Query } from "../data/api";
import { link, parseIndex } from "../data/route";
import type { RunList, StoredRun } from "../data/types";
import { LIVE_MS, useApi } from "../data/use_api";
import { count, nodeOf, podName, ranksText, sentence, titleOf, wholeTime } from "../data/words";
import { Age, Empty, Loaded, Pager } from "./basics";
import { KindTag } from "./findings";
import { exitOf, RunState } from "./run_state";

function RunRow({ run }: { run: StoredRun }): JSX.Element {
  const { info, summary, firstFinding } = run;
  const main = summary.series.find((series) => series.name === summary.mainSeries);
  return (
    <tr>
      <td>
        <RunState run={run} />
        <p class="aside">{exitOf(run)}</p>
      </td>
      <td class="wide">
        <a class="name" href={link(["runs", run.id])}>
          {titleOf(info)}
        </a>
        {run.pending && <p class="headline failed">{sentence(run.pending)}</p>}
        {firstFinding && (
          <p class="headline">
            <KindTag finding={firstFinding} /> {firstFinding.text}
          </p>
        )}
      </td>
      <td class="tight">
        {info.job && (
          <a href={link(["jobs", info.job])} title={info.job}>
            {info.job}
          </a>
        )}
        <p class="aside">{ranksText(run.ranks)}</p>
      </td>
      <td class="tight">
        <a href={link([], { node: nodeOf(info) })}>{nodeOf(info)}</a>
        <p class="aside" title={podName(info.pod)}>
          {podName(info.pod)}
        </p>
      </td>
      <td class="number">{count(main?.stepCount ?? 0)}</td>
      <td class="number">{main && wholeTime(main.p50WallNs)}</td>
      <td class="number">{main && wholeTime(main.maxWallNs)}</td>
      <td class="number failed">{summary.failedCount !== "0" && count(summary.failedCount)}</td>
      <td class="number muted">
        <Age of={info.startUnixNs} />
      </td>
    </tr>
  );
}

/** What needs attention comes first. The children stand in for an empty list. */
export function RunTable(props: {
  filter: Query;
  offset?: string;
  children: ComponentChildren;
}): JSX.Element {
  const query = {
    ...props.filter,
    offset: parseIndex(props.offset),
    limit: 25,
    withFindings: true,
    order: "attention",
  };
  const list = useApi<RunList>(apiPath(["runs"], query), { everyMs: 2 * LIVE_MS, keep: true });
  return (
    <Loaded from={list}>
      {({ runs, pagination }) =>
        pagination.total === "0" ? (
          <Empty>{props.children}</Empty>
        ) : (
          <div class="scroll">
            <table class="runs">
              <thead>
                <tr>
                  <th>State</th>
                  <th>Command, and first finding</th>
                  <th>Job</th>
                  <th>Node</th>
                  {["Steps", "Median", "Slowest", "Failed", "Started"].map((name) => (
                    <th key={name} class="number">
                      {name}
                    </th>
                  ))}
                </tr>
              </thead>
              <tbody>
                {runs.map((run) => (
                  <RunRow key={run.id} run={run} />
                ))}
              </tbody>
            </table>
            <Pager page={pagination} parameter="offset" />
          </div>
        )
      }
    </Loaded>
  );
}
