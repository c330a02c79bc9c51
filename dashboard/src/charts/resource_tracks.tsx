import type { JSX } from "preact";
import type { Resources, ResourceTrack } from "../data/types";
import { bytes, percent } from "../data/words";

const LOOKS: Record<string, { label: string; color: string; isShare: boolean }> = {
  KIND_MEMORY: { label: "memory", color: "page-fault", isShare: false },
  KIND_GPU_UTILIZATION: { label: "utilisation", color: "device", isShare: true },
  KIND_GPU_SM_ACTIVITY: { label: "SM activity", color: "device", isShare: true },
  KIND_GPU_THROTTLING: { label: "throttled", color: "throttled", isShare: true },
  KIND_GPU_MEMORY: { label: "memory", color: "pipe", isShare: false },
};

function Row({ track, columns }: { track: ResourceTrack; columns: number }): JSX.Element | null {
  const look = LOOKS[track.kind];
  if (!look || track.spans.length === 0) return null;
  const format = look.isShare ? percent : bytes;
  const values = track.spans.map((span) => span.value);
  const top = look.isShare ? 1 : Math.max(...values, 1);
  const read = track.spans.reduce((sum, span) => sum + span.length, 0);
  const mean = track.spans.reduce((sum, span) => sum + span.value * span.length, 0) / read;
  const [first, last] = [format(values[0]!), format(values.at(-1)!)];
  const isProcess = track.kind === "KIND_MEMORY";
  const who = isProcess ? `${track.name || "process"} ${track.id}` : `GPU ${track.id}`;
  return (
    <div class="track resource">
      <span class="thread" title={isProcess ? `Process ${track.id}` : track.name}>
        {who} <span class="muted">{look.label}</span>
        <br />
        <b>{look.isShare ? format(mean) : first === last ? last : `${first} → ${last}`}</b>
      </span>
      <svg
        viewBox={`0 0 ${columns} 1`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${who} ${look.label}`}
        fill={`var(--${look.color})`}
      >
        {track.spans.map(({ column, length, value }) => (
          <rect key={column} x={column} width={length} y={1 - value / top} height={value / top}>
            <title>{format(value)}</title>
          </rect>
        ))}
      </svg>
    </div>
  );
}

/** Rows for a timeline. Each begins at zero, and memory reaches up to its own peak. */
export function ResourceRows({ resources }: { resources: Resources }): JSX.Element {
  return (
    <>
      {resources.tracks.map((track) => (
        <Row key={`${track.kind} ${track.id}`} track={track} columns={resources.columnCount} />
      ))}
    </>
  );
}
