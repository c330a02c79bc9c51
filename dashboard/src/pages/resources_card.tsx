// Memory and GPUs over a stretch of a run, and the stacks whose memory has stayed.
import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { FlameGraph } from "../charts/flame_graph";
import { ResourceRows } from "../charts/resource_tracks";
import { TimeAxis } from "../charts/timeline";
import { apiPath } from "../data/api";
import { growthOf } from "../data/call_tree";
import type { Resources } from "../data/types";
import { useApi } from "../data/use_api";
import { bytes, plural } from "../data/words";
import { Card, Problem } from "../parts/basics";

/** The server reads every batch of the stretch. */
const LONGEST_NS = 3_600_000_000_000n;

interface Props {
  runId: string;
  from: bigint;
  to: bigint;
  search?: string;
}

export function ResourcesCard({ runId, from, to, search = "" }: Props): JSX.Element | null {
  const start = to - from > LONGEST_NS ? to - LONGEST_NS : from;
  const { data, error } = useApi<Resources>(
    apiPath(["runs", runId, "resources"], { from: String(start), to: String(to), columns: 300 }),
    { keep: true },
  );
  const [showsGrowth, setShowsGrowth] = useState(false);
  const growth = useMemo(() => data && growthOf(data.growth), [data]);
  if (error) return <Problem message={error.message} />;
  if (!data || !growth || data.tracks.length === 0) return null;
  const hasGpu = data.tracks.some((track) => track.kind !== "KIND_MEMORY");
  return (
    <Card title={hasGpu ? "Memory and GPUs" : "Memory"}>
      <div class="resources">
        <TimeAxis lengthNs={Number(to - start)} />
        <ResourceRows resources={data} />
        <p class="legend">
          {start > from && "This is the last hour. "}Each reading covers a quarter of a second or
          more.
        </p>
      </div>
      {growth.value > 0 && (
        <details class="growth" onToggle={(event) => setShowsGrowth(event.currentTarget.open)}>
          <summary>
            Where it grew: about {bytes(growth.value)} that stayed, from{" "}
            {plural(data.growth.sampleCount, "sample")}
          </summary>
          {showsGrowth && (
            <FlameGraph root={growth} search={search} showsExtra={false} format={bytes} />
          )}
        </details>
      )}
    </Card>
  );
}
