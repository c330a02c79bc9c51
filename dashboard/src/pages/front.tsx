import type { JSX } from "preact";
import { apiPath } from "../data/api";
import { link, parseIndex, type Route } from "../data/route";
import type { Job, Pagination } from "../data/types";
import { LIVE_MS, useApi } from "../data/use_api";
import { plural } from "../data/words";
import { Age, Card, Pager, useTitle } from "../parts/basics";
import { filterIn, RunFilters } from "../parts/run_filters";
import { StateTag } from "../parts/run_state";
import { RunTable } from "../parts/run_table";

function Jobs({ offset }: { offset?: string }): JSX.Element | null {
  const { data } = useApi<{ jobs: Job[]; pagination: Pagination }>(
    apiPath(["jobs"], { limit: 8, offset: parseIndex(offset) }),
    { everyMs: 2 * LIVE_MS, keep: true },
  );
  if (!data || data.pagination.total === "0") return null;
  return (
    <Card title="Jobs">
      <div class="tiles">
        {data.jobs.map(({ name, attempt }) => (
          <a key={name} href={link(["jobs", name])}>
            <span>
              <b title={name}>{name}</b>
              <StateTag state={attempt.state} />
            </span>
            <span class="muted">
              {attempt.number > 1 && `Attempt ${attempt.number} · `}
              {attempt.rankCount === "0"
                ? plural(attempt.runCount, "run")
                : plural(attempt.rankCount, "rank")}{" "}
              on {plural(attempt.hostCount, "node")} · <Age of={attempt.startUnixNs} />
            </span>
          </a>
        ))}
      </div>
      <Pager page={data.pagination} parameter="jobs" />
    </Card>
  );
}

export function FrontPage({ query }: Route): JSX.Element {
  useTitle("Runs");
  const filter = filterIn(query);
  const isFiltered = Object.keys(filter).length > 0;
  return (
    <>
      <h1 class="unseen">Jobs and runs</h1>
      <RunFilters filter={filter} />
      {!isFiltered && <Jobs offset={query.jobs} />}
      <Card title="Runs" tools={<span class="hint">What needs attention comes first</span>}>
        <RunTable filter={filter} offset={query.offset}>
          {isFiltered ? (
            "No run matches."
          ) : (
            <>
              <p>
                <b>No runs yet.</b> Point a daemon at this orchestrator, and attach to a process:
              </p>
              <pre>{"stepscoped --orchestrator HOST:7410\nstepscope attach PID"}</pre>
              <p>The run appears here within seconds.</p>
            </>
          )}
        </RunTable>
      </Card>
    </>
  );
}
