import type { JSX } from "preact";
import { apiPath } from "../data/api";
import { parseIndex, type Route } from "../data/route";
import type { FleetNode, Pagination } from "../data/types";
import { LIVE_MS, useApi } from "../data/use_api";
import { Empty, Loaded, Pager, useTitle } from "../parts/basics";
import { NodeCard } from "./node_card";

export function NodesPage({ query }: Route): JSX.Element {
  useTitle("Nodes");
  const list = useApi<{ nodes: FleetNode[]; pagination: Pagination }>(
    apiPath(["nodes"], { limit: 25, offset: parseIndex(query.offset) }),
    { everyMs: LIVE_MS },
  );
  return (
    <Loaded from={list}>
      {({ nodes, pagination }) => (
        <>
          <h1 class="unseen">Nodes</h1>
          {pagination.total === "0" && (
            <Empty>
              <p>
                <b>No daemon has connected.</b> On each node, run:
              </p>
              <pre>stepscoped --orchestrator HOST:7410</pre>
            </Empty>
          )}
          {nodes.map((node) => (
            <NodeCard key={`${node.status.name} ${node.status.instance}`} node={node} />
          ))}
          <Pager page={pagination} parameter="offset" />
        </>
      )}
    </Loaded>
  );
}
