import type { JSX } from "preact";
import { StepChart } from "../charts/step_chart";
import { columnsOf, extentOf } from "../charts/step_plot";
import { apiPath } from "../data/api";
import { amended, go, link, rangeText, type Route } from "../data/route";
import type { Chart, Difference, DifferenceSide, RunList, StoredRun } from "../data/types";
import { type Resource, useApi } from "../data/use_api";
import { count, dateTime, duration, nodeOf, titleOf } from "../data/words";
import { Card, Empty, Figures, Loaded, useTitle } from "../parts/basics";
import { ChangeTable } from "../parts/changes";
import { Findings } from "../parts/findings";
import { useFileNames } from "../parts/session";

function RunChoice({
  label,
  parameter,
  value,
  runs,
}: {
  label: string;
  parameter: string;
  value?: string;
  runs: StoredRun[];
}): JSX.Element {
  const fileOf = useFileNames();
  return (
    <label>
      {label}
      <select
        value={value ?? ""}
        onChange={(event) =>
          go(amended({ [parameter]: event.currentTarget.value, name: undefined }))
        }
      >
        <option value="">Choose a run</option>
        {value && !runs.some(({ id }) => id === value) && (
          <option value={value}>Run {value}</option>
        )}
        {runs.map(({ id, info }) => (
          <option key={id} value={id}>
            {fileOf(id) && `${fileOf(id)} · `}
            {dateTime(info.startUnixNs)} · {titleOf(info).slice(0, 60)} · {nodeOf(info)}
            {info.rank !== undefined && ` · rank ${info.rank}`}
          </option>
        ))}
      </select>
    </label>
  );
}

function SeriesToCompare({ run, value }: { run?: StoredRun; value?: string }): JSX.Element | null {
  const names =
    run?.summary.series.filter((series) => series.stepCount !== "0").map(({ name }) => name) ?? [];
  if (names.length < 2) return null;
  return (
    <label>
      Steps
      <select
        value={value ?? run?.summary.mainSeries}
        onChange={(event) => go(amended({ name: event.currentTarget.value }))}
      >
        {names.map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </label>
  );
}

function Result({
  difference,
  partial,
}: {
  difference: Difference;
  partial: boolean;
}): JSX.Element {
  const { before, after } = difference;
  const fileOf = useFileNames();
  const useChart = (side: DifferenceSide): Resource<{ chart: Chart }> =>
    useApi(apiPath(["runs", side.runId, "chart"], { name: side.series, columns: 400 }));
  const sides = [
    { title: "Before", side: before, chart: useChart(before) },
    { title: "After", side: after, chart: useChart(after) },
  ];
  const topNs = Math.max(
    1,
    ...sides
      .flatMap(({ chart }) => (chart.data ? columnsOf(chart.data.chart) : []))
      .map((column) => Number(column.slowest.wallNs)),
  );
  const leastNs = 0.01 * Math.max(Number(before.meanNs), Number(after.meanNs));
  return (
    <>
      <Card title="What differs in a mean step">
        <p>{difference.text}</p>
        {difference.findings.length > 0 && <Findings findings={difference.findings} />}
        {partial && <p class="muted">About the first 100,000 steps of each run are compared.</p>}
        <div class="columns wide-first">
          <ChangeTable
            rows={difference.functions}
            headings={["Function", "Before", "After"]}
            leastNs={leastNs}
          />
          <ChangeTable
            rows={difference.reasons}
            headings={["Reason", "Before", "After"]}
            leastNs={leastNs}
          />
        </div>
      </Card>
      <div class="columns">
        {sides.map(({ title, side, chart }) => {
          const open = (query: object): void =>
            go(link(["runs", side.runId], { name: side.series, ...query }));
          return (
            <Card
              key={title}
              title={fileOf(side.runId) ? `${title}: ${fileOf(side.runId)}` : title}
              tools={<a href={link(["runs", side.runId], { name: side.series })}>Open the run</a>}
            >
              <Figures
                items={[
                  [side.series, count(side.stepCount)],
                  ["Median", duration(side.medianNs)],
                  ["Mean", duration(side.meanNs)],
                  ["Steps a second", count(Number(side.stepsPerSecond.toPrecision(3)))],
                  ["CPU of the run", duration(side.totalCpuNs)],
                  ["Warm-up, left out", count(side.warmUpCount)],
                  ["Limits", side.limits],
                ]}
              />
              <Loaded from={chart}>
                {({ chart }) => (
                  <StepChart
                    chart={chart}
                    view={extentOf(chart)}
                    gaps={[]}
                    topNs={topNs}
                    height={190}
                    onStep={(step) => open({ step })}
                    onRange={(range) => open({ range: rangeText(range) })}
                  />
                )}
              </Loaded>
            </Card>
          );
        })}
      </div>
    </>
  );
}

export function ComparePage({ query }: Route): JSX.Element {
  useTitle("Compare");
  const { before, after, name } = query;
  const list = useApi<RunList>(apiPath(["runs"], { limit: 200 }));
  const result = useApi<{ difference: Difference; partial: boolean }>(
    before && after ? apiPath(["compare"], { before, after, name }) : undefined,
  );
  return (
    <>
      <h1 class="unseen">Compare two runs</h1>
      <Card
        title="Compare two runs"
        tools={
          before &&
          after && (
            <a class="button" href={amended({ before: after, after: before })}>
              Swap
            </a>
          )
        }
      >
        <Loaded from={list}>
          {({ runs }) => (
            <div class="columns">
              <RunChoice label="Before" parameter="before" value={before} runs={runs} />
              <RunChoice label="After" parameter="after" value={after} runs={runs} />
              <SeriesToCompare run={runs.find(({ id }) => id === before)} value={name} />
            </div>
          )}
        </Loaded>
      </Card>
      {before && after ? (
        <Loaded from={result}>{(data) => <Result {...data} />}</Loaded>
      ) : (
        <Empty>Choose two runs, to see why the steps of one are slower.</Empty>
      )}
    </>
  );
}
