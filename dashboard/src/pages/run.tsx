import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";
import { columnsOf } from "../charts/step_plot";
import { apiPath } from "../data/api";
import {
  amended,
  link,
  parseIndex,
  parseRange,
  rangeQuery,
  rangeText,
  type Route,
  stepQuery,
} from "../data/route";
import type { Chart, Finding, StoredRun } from "../data/types";
import { LIVE_MS, useApi } from "../data/use_api";
import { titleOf } from "../data/words";
import { Card, Loaded, Problem, useTitle } from "../parts/basics";
import { ExportMenu } from "../parts/export_menu";
import { Findings } from "../parts/findings";
import { useIsLive } from "../parts/run_state";
import { Overview } from "./overview";
import { ResourcesCard } from "./resources_card";
import { RunHeading } from "./run_heading";
import { RangeDetail, StepDetail } from "./selection";
import { Ranks } from "./series_parts";
import { StepsCard } from "./steps_card";

/** From the first step to the last. In a live run its end moves by a tenth at a time, to spare the server. */
function stretchOf(
  run: StoredRun,
  chart: Chart | undefined,
  isLive: boolean,
): { from: bigint; to: bigint } {
  const columns = chart ? columnsOf(chart) : [];
  const from = BigInt(columns[0]?.startUnixNs ?? run.info.startUnixNs);
  const lengthNs = Math.max(Number(BigInt(columns.at(-1)?.endUnixNs ?? from) - from), 1);
  const shownNs = isLive ? 1.1 ** Math.floor(Math.log(lengthNs) / Math.log(1.1)) : lengthNs;
  return { from, to: from + BigInt(Math.ceil(shownNs)) };
}

function RunView({ route, run }: { route: Route; run: StoredRun }): JSX.Element {
  const { query } = route;
  const name = run.summary.mainSeries;
  const [range, step] = [parseRange(query.range), parseIndex(query.step)];
  const isLive = useIsLive(run);
  const live = { everyMs: isLive ? LIVE_MS : undefined, keep: true };
  const findings = useApi<{ findings: Finding[] }>(apiPath(["runs", run.id, "findings"]), live);
  const columns = Math.min(Math.round(innerWidth * 0.6), 800);
  const chart = useApi<{ chart: Chart }>(
    apiPath(["runs", run.id, "chart"], { name, columns, ...rangeQuery(range) }),
    live,
  );
  const stepLink = (series: string, index: string, ownCount?: string): string => {
    const chosen = stepQuery(index, ownCount);
    if (series !== name)
      return amended({ name: series, ...chosen, range: undefined, thread: undefined });
    // The zoom keeps its width, and moves only if the step is outside it.
    const by = range
      ? Math.min(Number(index) - range.first, 0) + Math.max(Number(index) - range.last, 0)
      : 0;
    return amended({
      ...chosen,
      range: rangeText(range && { first: range.first + by, last: range.last + by }),
    });
  };
  const tools = (
    <>
      <a class="button" href={link(["compare"], { after: run.id })}>
        Compare
      </a>
      <ExportMenu runId={run.id} label="Export the run" query={{ name }} />
    </>
  );
  const selection = { run, query, findings: findings.data?.findings ?? [] };
  return (
    <>
      <RunHeading run={run} linksJob />
      {run.end?.error && <Problem message={`The run ended with an error: ${run.end.error}`} />}
      {run.pending && <Problem message={run.pending} />}
      <Card title="Findings" tools={tools}>
        <Loaded from={findings}>
          {({ findings }) =>
            findings.length > 0 ? (
              <Findings findings={findings} stepLink={stepLink} />
            ) : (
              <p class="muted">
                {run.summary.stepCount === "0" ? "There are no steps" : "Nothing stands out"}
                {isLive && " so far"}.
              </p>
            )
          }
        </Loaded>
      </Card>
      <StepsCard
        run={run}
        chart={chart}
        range={range}
        step={step}
        cutsSpikes={query.scale === "usual"}
        live={live}
      />
      {chart.data?.chart.hasRanks && step === undefined && !range && (
        <Ranks {...route} summary={run.summary} isLive={isLive} />
      )}
      {step !== undefined ? (
        <StepDetail key={name} {...selection} index={step} />
      ) : range ? (
        <RangeDetail
          key={name}
          {...selection}
          range={range}
          chart={chart.stale ? undefined : chart.data?.chart}
        />
      ) : (
        // Its queries would hold up the chart's.
        name &&
        (chart.data ?? chart.error) && (
          <>
            <Overview run={run} live={live} />
            <ResourcesCard runId={run.id} {...stretchOf(run, chart.data?.chart, isLive)} />
          </>
        )
      )}
    </>
  );
}

export function RunPage(route: Route): JSX.Element {
  const [hasEnded, setHasEnded] = useState(false);
  const run = useApi<{ run: StoredRun }>(
    apiPath(["runs", route.parts[1]!], { name: route.query.name }),
    { everyMs: hasEnded ? undefined : LIVE_MS, keep: true },
  );
  const isLive = useIsLive(run.data?.run);
  useEffect(() => setHasEnded(!isLive), [isLive]);
  useTitle(run.data ? titleOf(run.data.run.info) : "Run");
  return <Loaded from={run}>{(data) => <RunView route={route} run={data.run} />}</Loaded>;
}
