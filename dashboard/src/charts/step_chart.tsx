import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Column, Gap, Times } from "../data/types";
import { count, duration, enumWords, exactTime, jobNumber, plural } from "../data/words";
import { useWidth } from "../parts/basics";
import { Swatch, useTheme } from "../parts/theme";
import { type PlotEvents, type PlotModel, StepPlot } from "./step_plot";

const LAYERS: [keyof Times, string, string][] = [
  ["blockedNs", "Blocked", "blocked"],
  ["runQueueNs", "Run queue", "run-queue"],
  ["cpuNs", "CPU", "cpu"],
];

function Tip({ column, gaps }: { column: Column; gaps: Gap[] }): JSX.Element {
  const overlapping = gaps.filter(
    (gap) =>
      BigInt(gap.startUnixNs) <= BigInt(column.endUnixNs) &&
      BigInt(gap.endUnixNs) >= BigInt(column.startUnixNs),
  );
  const number = jobNumber({
    jobIndex: column.slowestJobIndex,
    outerIndex: column.slowestOuterIndex,
  });
  return (
    <>
      <b>
        <span>Step {count(column.slowestIndex)}</span>
        <span>{duration(column.slowest.wallNs)}</span>
      </b>
      {number && <p>The job’s step {number}</p>}
      {LAYERS.map(([field, label, color]) => (
        <div key={field}>
          <Swatch color={`var(--${color})`} label={label} />
          {duration(column.slowest[field])}
        </div>
      ))}
      {column.stepCount !== "1" && (
        <p>
          The slowest of {count(column.stepCount)}, whose mean is{" "}
          {duration(Number(column.total.wallNs) / Number(column.stepCount))}
        </p>
      )}
      {column.failedCount !== "0" && (
        <p class="failed">
          {column.stepCount === "1" ? "Failed" : `${count(column.failedCount)} failed`}
        </p>
      )}
      {column.partialCount !== "0" && <p>{plural(column.partialCount, "step")} not seen whole</p>}
      {overlapping[0] && <p>Gap: {enumWords(overlapping[0].cause)}</p>}
      <p>{exactTime(column.startUnixNs)}</p>
    </>
  );
}

export function StepChart(
  props: PlotModel & Omit<PlotEvents, "onPoint"> & { height: number },
): JSX.Element {
  const { chart, view, gaps, selected, topNs, height } = props;
  const [element, width] = useWidth();
  const [pointed, setPointed] = useState<{ column: Column; leftPx: number }>();
  const plot = useRef<StepPlot | undefined>(undefined);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    if (width === 0) return;
    const made = new StepPlot(element.current!, { width, height }, latest.current, {
      onPoint: (column, leftPx) => setPointed(column && { column, leftPx }),
      onStep: (index) => latest.current.onStep(index),
      onRange: (range) => latest.current.onRange(range),
    });
    plot.current = made;
    return () => made.destroy();
  }, [width, height, useTheme()]);
  useLayoutEffect(
    () => plot.current?.update(props),
    [chart, view.first, view.last, gaps.length, selected, topNs],
  );

  const isMerged = chart.stepsPerColumn !== "1";
  const has = (field: "failedCount" | "partialCount"): boolean =>
    chart.rows.some((row) => row.columns.some((column) => column[field] !== "0"));
  return (
    <div class="plot">
      <div
        ref={element}
        style={{ height: `${height}px` }}
        role="img"
        aria-label={`Times of steps ${count(view.first)} to ${count(view.last)}`}
      />
      {pointed && (
        <div
          class="tip"
          style={
            pointed.leftPx < width / 2
              ? { left: `${pointed.leftPx + 16}px` }
              : { right: `${width - pointed.leftPx + 16}px` }
          }
        >
          <Tip column={pointed.column} gaps={gaps} />
        </div>
      )}
      <p class="legend">
        {LAYERS.toReversed().map(([field, label, color]) => (
          <Swatch key={field} color={`var(--${color})`} label={label} />
        ))}
        {has("failedCount") && (
          <span>
            <span class="failed">▼</span> Failed
          </span>
        )}
        {has("partialCount") && <span>● Not seen whole</span>}
        {gaps.length > 0 && (
          <Swatch color="var(--gap)" label={`${plural(gaps.length, "gap")} in the data`} />
        )}
        {isMerged && (
          <span>
            Each bar is the mean of {count(chart.stepsPerColumn)} steps, with their slowest pale
            behind it.
          </span>
        )}
      </p>
    </div>
  );
}
