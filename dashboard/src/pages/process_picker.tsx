import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { apiPath } from "../data/api";
import type { ProcessList } from "../data/types";
import { useApi } from "../data/use_api";
import { count, percent, podName } from "../data/words";
import { Empty, Loaded } from "../parts/basics";
import { TextFilter } from "../parts/run_filters";

/** A node's processes, the busiest first. Each request is a command to the node, so none is repeated unasked. */
export function ProcessPicker({
  node,
  onPick,
}: {
  node: string;
  onPick: (pid: number) => void;
}): JSX.Element {
  const [search, setSearch] = useState("");
  const list = useApi<ProcessList>(apiPath(["nodes", node, "processes"], { search }), {
    keep: true,
  });
  return (
    <div class="picker">
      <form onSubmit={(event) => event.preventDefault()}>
        <TextFilter
          label="Search processes"
          hint="Command, user or pod"
          value={search}
          onText={setSearch}
        />
        <button type="button" onClick={list.retry}>
          Refresh
        </button>
      </form>
      <Loaded from={list}>
        {({ processes, total }) =>
          total === 0 ? (
            <Empty>No process matches.</Empty>
          ) : (
            <div class="scroll">
              <table aria-label="Processes">
                <thead>
                  <tr>
                    <th>Process</th>
                    <th>Command</th>
                    <th>User or pod</th>
                    <th class="number">CPU</th>
                  </tr>
                </thead>
                <tbody>
                  {processes.map(({ pid, command, user, pod, cpu }) => (
                    <tr key={pid}>
                      <td>
                        <button
                          class="quiet"
                          aria-label={`Choose process ${pid}`}
                          onClick={() => onPick(pid)}
                        >
                          {pid}
                        </button>
                      </td>
                      <td class="wide clip" title={command}>
                        {command}
                      </td>
                      <td class="tight muted">{podName(pod) ?? user}</td>
                      <td class="number">{percent(cpu)}</td>
                    </tr>
                  ))}
                </tbody>
              </table>
              {total > processes.length && (
                <p class="muted">Search to see the other {count(total - processes.length)}.</p>
              )}
            </div>
          )
        }
      </Loaded>
    </div>
  );
}
