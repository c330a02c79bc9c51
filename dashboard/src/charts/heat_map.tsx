import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { go, link, type Range, stepQuery } from "../data/route";
import type { Chart, ChartRow, Column } from "../data/types";
import { count, duration, jobNumber } from "../data/words";
import { useWidth } from "../parts/basics";
import { cssColor, Swatch, useTheme } from "../parts/theme";

const METRICS: Record<string, [string, (column: Column) => number]> = {
  own: [
    "Own time",
    ({ total, stepCount }) => (Number(total.wallNs) - Number(total.peerWaitNs)) / Number(stepCount),
  ],
  wall: ["Wall time", ({ total, stepCount }) => Number(total.wallNs) / Number(stepCount)],
  slowest: ["Slowest step", ({ slowest }) => Number(slowest.wallNs)],
  cpu: ["CPU", ({ total, stepCount }) => Number(total.cpuNs) / Number(stepCount)],
  queue: ["Run queue", ({ total, stepCount }) => Number(total.runQueueNs) / Number(stepCount)],
};
export const METRIC_OPTIONS = Object.entries(METRICS).map(([key, [name]]): [string, string] => [
  key,
  name,
]);

const LABEL_PX = 16;

interface Cell {
  row: number;
  place: number;
}

function nameOf(row: ChartRow): string {
  return row.rank === undefined ? `Run ${row.runId.slice(0, 6)}` : `Rank ${row.rank}`;
}

/** Where the job's numbers begin anew in each outer pass, a position is none of them. */
function stepName(chart: Chart, column: Column): string {
  const number = jobNumber({
    jobIndex: column.slowestJobIndex,
    outerIndex: column.slowestOuterIndex,
  });
  return chart.positions === "POSITIONS_OUTER_PASSES" && number ? number : count(column.position);
}

function stepsOf(chart: Chart, column: Column): string {
  const others = Number(chart.stepsPerColumn) - 1;
  const where = chart.positions === "POSITIONS_OUTER_PASSES" ? "around" : "after";
  return `step ${stepName(chart, column)}${others > 0 ? ` and the ${others} ${where} it` : ""}`;
}

/** The names of the first and the last step. */
function endsOf(chart: Chart): string[] {
  if (chart.positions !== "POSITIONS_OUTER_PASSES")
    return [chart.firstIndex, chart.lastIndex].map(count);
  const ends = chart.rows.flatMap(({ columns }) => [columns[0]!, columns.at(-1)!]);
  ends.sort((a, b) => Number(a.position) - Number(b.position));
  return [ends[0]!, ends.at(-1)!].map((column) => stepName(chart, column));
}

export function HeatMap({
  chart,
  metric,
  onRange,
}: {
  chart: Chart;
  metric?: string;
  onRange: (range: Range) => void;
}): JSX.Element {
  const [metricName, valueOf] = Object.hasOwn(METRICS, metric ?? "")
    ? METRICS[metric!]!
    : METRICS.own!;
  const [element, width] = useWidth();
  const canvas = useRef<HTMLCanvasElement>(null);
  const [cursor, setCursor] = useState<Cell>();
  const [dragStart, setDragStart] = useState<number>();

  const steps = Number(chart.stepsPerColumn);
  const origin = Math.floor(Number(chart.firstIndex) / steps);
  const places = Math.floor(Number(chart.lastIndex) / steps) - origin + 1;
  const rowPx = Math.min(Math.max(Math.floor(520 / chart.rows.length), 2), 30);
  const placeOf = (column: Column): number => Number(column.position) / steps - origin;
  const columnAt = (cell: Cell): Column | undefined =>
    chart.rows[cell.row]?.columns.find((column) => placeOf(column) === cell.place);
  // A few extreme cells, such as a first step, would leave all others one colour.
  const [low, high] = useMemo(() => {
    const values = chart.rows.flatMap((row) => row.columns.map(valueOf)).sort((a, b) => a - b);
    const median = values[values.length >> 1] ?? 0;
    return [
      values[Math.floor(values.length * 0.02)] ?? 0,
      Math.max(values[Math.floor(values.length * 0.98)] ?? 0, 1.5 * median, 1),
    ];
  }, [chart, valueOf]);

  useLayoutEffect(() => {
    const context = canvas.current!.getContext("2d")!;
    const scale = devicePixelRatio;
    Object.assign(canvas.current!, {
      width: width * scale,
      height: rowPx * chart.rows.length * scale,
    });
    const edge = (place: number): number => Math.round((place * width * scale) / places);
    const [cold, hot, failed] = ["heat-cold", "heat-hot", "text"].map(cssColor);
    chart.rows.forEach((row, i) => {
      for (const column of row.columns) {
        const share = Math.min(Math.max((valueOf(column) - low) / (high - low || 1), 0), 1);
        const left = edge(placeOf(column));
        const size = edge(placeOf(column) + 1) - left - (width / places > 7 ? 1 : 0);
        context.fillStyle = `color-mix(in oklab, ${hot} ${Math.round(100 * share)}%, ${cold})`;
        context.fillRect(left, i * rowPx * scale, size, (rowPx - (rowPx > 7 ? 2 : 0)) * scale);
        context.fillStyle = failed!;
        if (column.failedCount !== "0")
          context.fillRect(left, i * rowPx * scale, size, Math.ceil(rowPx / 8) * scale);
      }
    });
  }, [chart, valueOf, width, useTheme()]);

  const clamped = (row: number, place: number): Cell => ({
    row: Math.min(Math.max(row, 0), chart.rows.length - 1),
    place: Math.min(Math.max(place, 0), places - 1),
  });
  const cellAt = (event: MouseEvent): Cell =>
    clamped(Math.floor(event.offsetY / rowPx), Math.floor((event.offsetX / width) * places));
  const open = (cell: Cell): void => {
    const column = columnAt(cell);
    if (!column) return;
    // A rank's slowest step may be one in which it only waited for another.
    const [index, position] = [METRICS.wall![1], METRICS.slowest![1]].includes(valueOf)
      ? [column.slowestIndex, column.slowestPosition]
      : [column.busiestIndex, column.busiestPosition];
    const ownCount = chart.positions === "POSITIONS_COUNTED" ? position : undefined;
    go(
      link(["runs", chart.rows[cell.row]!.runId], {
        name: chart.name,
        ...stepQuery(index, ownCount),
      }),
    );
  };
  const release = (event: PointerEvent): void => {
    const cell = cellAt(event);
    setDragStart(undefined);
    if (dragStart === undefined) return;
    if (Math.abs(cell.place - dragStart) * (width / places) < 8) return open(cell);
    onRange({
      first: (origin + Math.min(cell.place, dragStart)) * steps,
      last: (origin + Math.max(cell.place, dragStart) + 1) * steps - 1,
    });
  };
  const press = (event: KeyboardEvent): void => {
    const moves: Record<string, [number, number]> = {
      ArrowUp: [-1, 0],
      ArrowDown: [1, 0],
      ArrowLeft: [0, -1],
      ArrowRight: [0, 1],
    };
    const move = moves[event.key];
    if (event.key === "Enter" && cursor) open(cursor);
    if (!move) return;
    event.preventDefault();
    setCursor(cursor ? clamped(cursor.row + move[0], cursor.place + move[1]) : clamped(0, 0));
  };

  const pointed = cursor && columnAt(cursor);
  const [firstName, lastName] = useMemo(() => endsOf(chart), [chart]);
  const labelEvery = Math.ceil(LABEL_PX / rowPx);
  return (
    <div class="heat">
      <div class="labels">
        {chart.rows.map(
          (row, i) =>
            i % labelEvery === 0 && (
              <a
                key={i}
                href={link(["runs", row.runId])}
                title={row.host}
                style={{ top: `${(i + 0.5) * rowPx}px` }}
              >
                {nameOf(row)}
              </a>
            ),
        )}
      </div>
      <div ref={element} class="cells">
        <canvas
          ref={canvas}
          tabIndex={0}
          role="application"
          aria-label="Ranks against steps. Arrow keys move, and Enter opens a step."
          style={{ width: "100%", height: `${rowPx * chart.rows.length}px` }}
          onPointerDown={(event) => {
            event.currentTarget.setPointerCapture(event.pointerId);
            if (event.button === 0) setDragStart(cellAt(event).place);
          }}
          onPointerMove={(event) => setCursor(cellAt(event))}
          onPointerLeave={() => setCursor(undefined)}
          onPointerUp={release}
          onKeyDown={press}
        />
        {cursor && (
          <i
            class="cursor"
            style={{
              top: `${cursor.row * rowPx}px`,
              height: `${rowPx}px`,
              left: `${(100 * Math.min(cursor.place, dragStart ?? Infinity)) / places}%`,
              width: `${(100 * (Math.abs(cursor.place - (dragStart ?? cursor.place)) + 1)) / places}%`,
            }}
          />
        )}
        <p class="axis">
          <span>Step {firstName}</span>
          <span>{lastName}</span>
        </p>
        <p class="legend">
          <span>
            {duration(low)} <i class="ramp" /> {duration(high)}
          </span>
          {chart.rows.some((row) => row.columns.some((column) => column.failedCount !== "0")) && (
            <Swatch color="var(--text)" label="Failed" />
          )}
          <span role="status">
            {pointed
              ? `${nameOf(chart.rows[cursor.row]!)} on ${chart.rows[cursor.row]!.host}, ${stepsOf(chart, pointed)}: ${duration(valueOf(pointed))}${pointed.failedCount === "0" ? "" : `; ${pointed.failedCount} failed`}`
              : metricName === "Own time"
                ? "Own time leaves out waits that may be for other ranks, so a slow rank stands out."
                : "Click a cell for its step, or drag to zoom."}
          </span>
        </p>
      </div>
    </div>
  );
}
