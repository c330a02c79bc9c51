// The step chart's drawing and pointing, on uPlot.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Range } from "../data/route";
import type { Chart, Column, Gap, Times } from "../data/types";
import { count, duration } from "../data/words";
import { cssColor } from "../parts/theme";

/** The strip above the bars, for marks. */
const MARK_PX = 14;
/** A spike one pixel wide is hit from this far. */
const REACH_PX = 4;
/** The colours of the series of `dataOf`. */
const LAYERS = ["blocked-pale", "run-queue-pale", "cpu-pale", "blocked", "run-queue", "cpu"];
const WHOLE_STEPS = Array.from({ length: 13 }, (_, power) =>
  [1, 2, 5].map((digit) => digit * 10 ** power),
).flat();

export interface PlotModel {
  chart: Chart;
  view: Range;
  gaps: Gap[];
  selected?: number;
  /** The top of the scale, if spikes are to be cut. */
  topNs?: number;
}

export interface PlotEvents {
  onPoint: (column: Column | undefined, leftPx: number) => void;
  onStep: (index: number) => void;
  onRange: (range: Range) => void;
}

export function columnsOf(chart: Chart): Column[] {
  return chart.rows[0]?.columns ?? [];
}

export function extentOf(chart: Chart): Range {
  return { first: Number(chart.firstIndex), last: Number(chart.lastIndex) };
}

function middleOf(column: Column, chart: Chart): number {
  return Number(column.position) + (Number(chart.stepsPerColumn) - 1) / 2;
}

/** The tallest layer first, since each is drawn from zero. The slowest step stands behind the mean. */
function dataOf(chart: Chart): uPlot.AlignedData {
  const columns = columnsOf(chart);
  const layers = (
    times: (column: Column) => Times,
    share: (column: Column) => number,
  ): number[][] =>
    [
      (t: Times) => Number(t.wallNs),
      (t: Times) => Number(t.cpuNs) + Number(t.runQueueNs),
      (t: Times) => Number(t.cpuNs),
    ].map((height) => columns.map((column) => height(times(column)) / share(column)));
  return [
    columns.map((column) => middleOf(column, chart)),
    ...layers(
      (column) => column.slowest,
      () => 1,
    ),
    ...layers(
      (column) => column.total,
      (column) => Number(column.stepCount),
    ),
  ];
}

export class StepPlot {
  private readonly plot: uPlot;

  constructor(
    element: HTMLElement,
    size: { width: number; height: number },
    private model: PlotModel,
    private readonly events: PlotEvents,
  ) {
    const axis: uPlot.Axis = {
      stroke: cssColor("muted"),
      font: "12px system-ui, sans-serif",
      ticks: { show: false },
    };
    this.plot = new uPlot(
      {
        ...size,
        padding: [MARK_PX + 2, 24, 0, 0],
        legend: { show: false },
        cursor: {
          y: false,
          points: { show: false },
          drag: { setScale: false, dist: 5 },
          bind: { dblclick: () => null },
        },
        scales: {
          x: {
            time: false,
            range: () => [this.model.view.first - 0.5, this.model.view.last + 0.5],
          },
          y: { range: (_, __, most) => [0, this.model.topNs ?? Math.max(most ?? 0, 1) * 1.02] },
        },
        axes: [
          {
            ...axis,
            size: 26,
            space: 90,
            incrs: WHOLE_STEPS,
            grid: { show: false },
            values: (_, ticks) => ticks.map((tick) => count(Math.abs(tick))),
          },
          {
            ...axis,
            size: 64,
            space: 40,
            grid: { stroke: cssColor("line"), width: 1 },
            values: (_, ticks) => ticks.map(duration),
          },
        ],
        series: [{}, ...LAYERS.map(() => ({ paths: () => null, points: { show: false } }))],
        hooks: {
          drawAxes: [(plot) => this.drawBands(plot)],
          draw: [(plot) => this.drawBars(plot), (plot) => this.drawMarks(plot)],
          setCursor: [(plot) => this.point(plot)],
          setSelect: [(plot) => this.select(plot)],
        },
      },
      dataOf(model.chart),
      element,
    );
    // uPlot would take a drag that leaves the plot on any side to the end of the run.
    this.plot.over.onpointerdown = (event) => this.plot.over.setPointerCapture(event.pointerId);
    this.plot.root.onclick = (event) => this.click(event);
  }

  update(model: PlotModel): void {
    this.model = model;
    this.plot.setData(dataOf(model.chart));
  }

  destroy(): void {
    this.plot.destroy();
  }

  private barWidth(): number {
    const width = Number(this.model.chart.stepsPerColumn);
    const columns = (this.model.view.last - this.model.view.first + 1) / width;
    return width * (columns < 8 ? 0.5 : columns < 250 ? 0.8 : 1);
  }

  private band(plot: uPlot, from: number, to: number, leastPx: number): [number, number] {
    const [left, right] = [plot.valToPos(from, "x", true), plot.valToPos(to, "x", true)];
    const width = Math.max(right - left, leastPx * devicePixelRatio);
    return [(left + right - width) / 2, width];
  }

  private drawBands(plot: uPlot): void {
    const { chart, gaps, selected, view } = this.model;
    const { ctx, bbox } = plot;
    const columns = columnsOf(chart);
    const fill = (color: string, [left, width]: [number, number]): void => {
      ctx.fillStyle = cssColor(color);
      ctx.fillRect(left, 0, width, bbox.top + bbox.height);
    };
    ctx.save();
    if (selected !== undefined && selected >= view.first && selected <= view.last)
      fill("selection", this.band(plot, selected - 0.5, selected + 0.5, 9));
    for (const gap of gaps) {
      const [start, end] = [Number(gap.startUnixNs), Number(gap.endUnixNs)];
      if (
        !columns[0] ||
        end < Number(columns[0].startUnixNs) ||
        start > Number(columns.at(-1)!.endUnixNs)
      )
        continue;
      const before =
        columns.findLast((column) => Number(column.startUnixNs) <= start) ?? columns[0];
      const after = columns.find((column) => Number(column.endUnixNs) >= end) ?? columns.at(-1)!;
      const band = this.band(plot, middleOf(before, chart), middleOf(after, chart), 6);
      fill("gap-pale", band);
      ctx.fillStyle = cssColor("gap");
      ctx.fillRect(band[0], 0, band[1], 4 * devicePixelRatio);
    }
    ctx.restore();
  }

  /** uPlot's own bars are one path for each series, which is slow to fill without a GPU. */
  private drawBars(plot: uPlot): void {
    const { ctx, bbox } = plot;
    const half = this.barWidth() / 2;
    const bottom = Math.round(bbox.top + bbox.height);
    const edge = (x: number): number =>
      Math.round(
        Math.min(Math.max(plot.valToPos(x, "x", true), bbox.left), bbox.left + bbox.width),
      );
    ctx.save();
    LAYERS.forEach((color, layer) => {
      ctx.fillStyle = cssColor(color);
      plot.data[0].forEach((x, column) => {
        const height = plot.data[layer + 1]![column] ?? 0;
        const top = Math.round(Math.max(plot.valToPos(height, "y", true), bbox.top));
        const left = edge(x - half);
        ctx.fillRect(left, top, Math.max(edge(x + half) - left, 1), bottom - top);
      });
    });
    ctx.restore();
  }

  private drawMarks(plot: uPlot): void {
    const { ctx } = plot;
    const size = 4 * devicePixelRatio;
    const [failed, partial] = [new Path2D(), new Path2D()];
    for (const column of columnsOf(this.model.chart)) {
      const x = plot.valToPos(middleOf(column, this.model.chart), "x", true);
      if (column.failedCount !== "0") {
        failed.moveTo(x - size, 1.5 * size);
        failed.lineTo(x + size, 1.5 * size);
        failed.lineTo(x, 3.5 * size);
      } else if (column.partialCount !== "0") {
        partial.moveTo(x, 2.5 * size);
        partial.arc(x, 2.5 * size, 0.6 * size, 0, 2 * Math.PI);
      }
    }
    ctx.save();
    ctx.fillStyle = cssColor("muted");
    ctx.fill(partial);
    ctx.fillStyle = cssColor("bad");
    ctx.fill(failed);
    ctx.restore();
  }

  /** The column at a place, or one close by that is far taller. */
  private columnAt(leftPx: number, among = columnsOf(this.model.chart)): Column | undefined {
    const { chart } = this.model;
    const halfPx =
      (this.plot.valToPos(Number(chart.stepsPerColumn), "x") - this.plot.valToPos(0, "x")) / 2;
    const distance = (column: Column): number =>
      Math.abs(this.plot.valToPos(middleOf(column, chart), "x") - leftPx);
    return among
      .filter((column) => distance(column) <= Math.max(halfPx, REACH_PX))
      .sort((a, b) => distance(a) - distance(b))
      .reduce<Column | undefined>(
        (best, next) =>
          best && Number(next.slowest.wallNs) < 1.3 * Number(best.slowest.wallNs) ? best : next,
        undefined,
      );
  }

  private point(plot: uPlot): void {
    const left = plot.cursor.left ?? -1;
    this.events.onPoint(left < 0 ? undefined : this.columnAt(left), left + plot.over.offsetLeft);
  }

  private click(event: MouseEvent): void {
    const area = this.plot.over.getBoundingClientRect();
    const failures =
      event.clientY < area.top
        ? columnsOf(this.model.chart).filter((column) => column.firstFailedIndex)
        : [];
    const index =
      this.columnAt(event.clientX - area.left, failures)?.firstFailedIndex ??
      this.columnAt(event.clientX - area.left)?.slowestIndex;
    if (index !== undefined) this.events.onStep(Number(index));
  }

  private select(plot: uPlot): void {
    const { left, width } = plot.select;
    if (width <= 0) return;
    const { view } = this.model;
    const at = (px: number): number =>
      Math.min(Math.max(Math.round(plot.posToVal(px, "x")), view.first), view.last);
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    this.events.onRange({ first: at(left), last: at(left + width) });
  }
}
