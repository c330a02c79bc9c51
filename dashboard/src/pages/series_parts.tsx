// What the pages of a run and of a job share.
import type { JSX } from "preact";
import { HeatMap, METRIC_OPTIONS } from "../charts/heat_map";
import { apiPath } from "../data/api";
import { amended, go, parseRange, rangeQuery, rangeText, type Route } from "../data/route";
import type { Chart, SeriesSummary, Summary } from "../data/types";
import { LIVE_MS, useApi } from "../data/use_api";
import { count, wholeTime } from "../data/words";
import { Card, Choice, Empty, Figures, Loaded } from "../parts/basics";

export function mainSeriesOf(summary: Summary): SeriesSummary | undefined {
  return summary.series.find((series) => series.name === summary.mainSeries);
}

export function SeriesFigures({ summary }: { summary: Summary }): JSX.Element | null {
  const series = mainSeriesOf(summary);
  if (!series) return null;
  return (
    <Figures
      items={[
        ["Steps", count(series.stepCount)],
        ["Median", wholeTime(series.p50WallNs)],
        ["99th percentile", wholeTime(series.p99WallNs)],
        ["Slowest", wholeTime(series.maxWallNs)],
        [
          "Failed",
          series.failedCount !== "0" && <span class="failed">{count(series.failedCount)}</span>,
        ],
        ...summary.counters
          .slice(0, 4)
          .map(({ name, total }): [string, string] => [name, count(total)]),
      ]}
    />
  );
}

export function SeriesChoice({ summary }: { summary: Summary }): JSX.Element {
  const named = summary.series.filter((series) => series.stepCount !== "0");
  if (named.length < 2) return <code>{summary.mainSeries}</code>;
  const choose = (name: string): void =>
    go(amended({ name, step: undefined, range: undefined, ranks: undefined, thread: undefined }));
  return (
    <select
      aria-label="Kind of step"
      value={summary.mainSeries}
      onChange={(event) => choose(event.currentTarget.value)}
    >
      {named.map(({ name, stepCount }) => (
        <option key={name} value={name}>
          {name} ({count(stepCount)})
        </option>
      ))}
    </select>
  );
}

export function Ranks({
  parts,
  query,
  summary,
  attempt,
  isLive,
}: Route & { summary: Summary; attempt?: number; isLive: boolean }): JSX.Element {
  const range = parseRange(query.ranks);
  const path = apiPath([...parts, "chart"], {
    name: summary.mainSeries,
    byRank: true,
    attempt,
    latest: query.earlier ? undefined : true,
    columns: 300,
    ...rangeQuery(range),
  });
  const chart = useApi<{ chart: Chart }>(path, {
    everyMs: isLive ? 2 * LIVE_MS : undefined,
    keep: true,
  });
  const tools = (
    <>
      {parts[0] === "jobs" && <SeriesChoice summary={summary} />}
      {range && (
        <a class="button" href={amended({ ranks: undefined })}>
          All steps
        </a>
      )}
      {chart.data?.chart.lacksEarlierSteps && (
        <a class="button" href={amended({ earlier: 1, ranks: undefined })}>
          Show earlier steps too
        </a>
      )}
      <Choice parameter="metric" value={query.metric} options={METRIC_OPTIONS} />
    </>
  );
  return (
    <Card title="Ranks" tools={tools}>
      <Loaded from={chart}>
        {({ chart }) =>
          chart.rows.length === 0 ? (
            <Empty>No step has ended {range ? "in that range" : "yet"}.</Empty>
          ) : (
            <HeatMap
              chart={chart}
              metric={query.metric}
              onRange={(chosen) => go(amended({ ranks: rangeText(chosen) }))}
            />
          )
        }
      </Loaded>
    </Card>
  );
}
