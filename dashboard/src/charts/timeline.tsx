import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { amended } from "../data/route";
import type { Span, Step, Timeline, Track } from "../data/types";
import { count, duration, plural, reasonColor, reasonName, whereIs } from "../data/words";
import { Swatch } from "../parts/theme";

const SHOWN_TRACKS = 10;
const MAX_LANES = 4;

interface Props {
  timeline: Timeline;
  /** Those that began in its time. */
  steps: Step[];
  ownTid?: number;
  /** The task, greenlet or fiber of that thread whose step is open. */
  ownTask?: string;
  chosenTid?: number;
}

/** "0" for a thread itself. */
export function taskOf({ tid, trackId }: { tid: number; trackId: string }): string {
  return trackId === String(tid) ? "0" : trackId;
}

/** Steps that overlap go into different lanes. */
function lanesOf(steps: Step[]): Step[][] {
  const lanes: Step[][] = [];
  for (const step of steps) {
    const fits = (lane: Step[]): boolean =>
      BigInt(lane.at(-1)!.startUnixNs) + BigInt(lane.at(-1)!.wallNs) <= BigInt(step.startUnixNs);
    const lane = lanes.find(fits);
    if (lane) lane.push(step);
    else lanes.push([step]);
  }
  return lanes.slice(0, MAX_LANES);
}

function TrackRow({
  timeline,
  steps,
  ownTid,
  ownTask = "0",
  chosenTid,
  track,
}: Props & { track: Track }): JSX.Element {
  const lengthNs = Number(BigInt(timeline.toUnixNs) - BigInt(timeline.fromUnixNs));
  const columnNs = Number(timeline.columnNs);
  const place = (startNs: number, ns: number): { left: string; width: string } => ({
    left: `${(100 * startNs) / lengthNs}%`,
    width: `${(100 * ns) / lengthNs}%`,
  });
  const drawSpan = (span: Span): JSX.Element => {
    const code = timeline.functions[span.function ?? -1];
    const ns = span.length * columnNs;
    const title = [
      code && `${code.name}  ${whereIs(code)}`,
      `${reasonName(span.reason)}, ${duration(ns)}`,
      span.wakerTid &&
        `${span.reason === "REASON_GIL" ? "Held" : "Ended"} by thread ${span.wakerTid}`,
    ]
      .filter(Boolean)
      .join("\n");
    return (
      <span
        key={span.column}
        title={title}
        style={{ ...place(span.column * columnNs, ns), "--color": reasonColor(span.reason) }}
      >
        {ns > lengthNs / 30 && code?.name}
      </span>
    );
  };
  const drawStep = (step: Step): JSX.Element => (
    <a
      key={`${step.name} ${step.index}`}
      href={amended({ name: step.name, step: step.index, range: undefined, thread: undefined })}
      class={step.status === "STATUS_FAILED" ? "failed" : undefined}
      tabIndex={steps.length > 20 ? -1 : undefined}
      title={`${step.command || step.name} ${step.index}, ${duration(step.wallNs)}`}
      style={place(
        Number(BigInt(step.startUnixNs) - BigInt(timeline.fromUnixNs)),
        Number(step.wallNs),
      )}
    >
      {Number(step.wallNs) > lengthNs / 30 && `${step.name} ${step.index}`}
    </a>
  );
  const isChosen = track.tid === chosenTid;
  const isOwn = track.tid === ownTid && track.trackId === ownTask;
  const isHere = (step: Step): boolean => step.tid === track.tid && taskOf(step) === track.trackId;
  return (
    <div class={isOwn ? "track own" : "track"}>
      {track.trackId === "0" ? (
        <a
          class="thread"
          href={amended({ thread: isChosen ? undefined : track.tid })}
          aria-current={isChosen}
          title={`Thread ${track.tid} of process ${track.pid}. Click for its flame graph.`}
        >
          <span>{track.name || "thread"}</span>{" "}
          <span class="muted">
            {track.tid === track.pid ? `process ${track.pid}` : `↳ ${track.tid}`}
          </span>
        </a>
      ) : (
        <span class="thread task" title={`A task, greenlet or fiber of thread ${track.tid}`}>
          <span class="muted">↳ task {track.trackId}</span>
        </span>
      )}
      <div>
        {lanesOf(steps.filter(isHere)).map((lane, i) => (
          <div key={i} class="lane steps">
            {lane.map(drawStep)}
          </div>
        ))}
        <div class="lane">{track.spans.map(drawSpan)}</div>
      </div>
    </div>
  );
}

export function TimeAxis({ lengthNs }: { lengthNs: number }): JSX.Element {
  return (
    <div class="track">
      <span />
      <p class="axis">
        {[0, 1, 2, 3, 4].map((quarter) => (
          <span key={quarter}>{duration((quarter * lengthNs) / 4)}</span>
        ))}
      </p>
    </div>
  );
}

export function ThreadTimeline(props: Props): JSX.Element {
  const { timeline, ownTid, ownTask, chosenTid } = props;
  const [showsAll, setShowsAll] = useState(false);
  const wakers = new Set(
    timeline.tracks.find((track) => track.tid === ownTid)?.spans.map((span) => span.wakerTid),
  );
  const interest = (track: Track): number =>
    (
      track.trackId === "0"
        ? track.tid === ownTid || track.tid === chosenTid || wakers.has(track.tid)
        : track.trackId === ownTask
    )
      ? Number.MAX_SAFE_INTEGER
      : Number(track.cpuNs) + track.spans.length;
  const shown = new Set(
    timeline.tracks
      .toSorted((a, b) => interest(b) - interest(a))
      .slice(0, showsAll ? undefined : SHOWN_TRACKS),
  );
  const reasons = new Set([...shown].flatMap((track) => track.spans.map((span) => span.reason)));
  const lengthNs = Number(BigInt(timeline.toUnixNs) - BigInt(timeline.fromUnixNs));
  return (
    <div class="timeline">
      <TimeAxis lengthNs={lengthNs} />
      {timeline.tracks
        .filter((track) => shown.has(track))
        .map((track) => (
          <TrackRow key={`${track.tid} ${track.trackId}`} {...props} track={track} />
        ))}
      {shown.size < timeline.tracks.length && (
        <button class="quiet" onClick={() => setShowsAll(true)}>
          Show{" "}
          {plural(
            timeline.tracks.length - shown.size,
            timeline.tracks.some((track) => track.trackId !== "0")
              ? "quieter row"
              : "quieter thread",
          )}
        </button>
      )}
      <p class="legend">
        {[...reasons].sort().map((reason) => (
          <Swatch key={reason} color={reasonColor(reason)} label={reasonName(reason)} />
        ))}
        <span>
          Blank time has no sample.
          {timeline.threadCount > timeline.tracks.filter((track) => track.trackId === "0").length &&
            ` These are the busiest of ${count(timeline.threadCount)} threads.`}
        </span>
      </p>
    </div>
  );
}
