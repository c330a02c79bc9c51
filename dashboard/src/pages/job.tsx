import type { JSX } from "preact";
import { apiPath } from "../data/api";
import { go, link, parseIndex, type Route } from "../data/route";
import type { FindingList, Job } from "../data/types";
import { LIVE_MS, useApi } from "../data/use_api";
import { dateTime, plural } from "../data/words";
import { Card, Loaded, useTitle } from "../parts/basics";
import { Findings } from "../parts/findings";
import { StateTag } from "../parts/run_state";
import { RunTable } from "../parts/run_table";
import { Ranks, SeriesFigures } from "./series_parts";

/** The API's number for the latest attempt. A page without a number follows each new one. */
const LATEST = -1;

function AttemptChoice({ job }: { job: Job }): JSX.Element | null {
  const latest = job.attempts.at(-1)!.number;
  if (latest === 1) return null;
  const choose = (number: number): void =>
    go(link(["jobs", job.name], { attempt: number === latest ? undefined : number }));
  return (
    <select
      aria-label="Attempt"
      value={job.attempt.number}
      onChange={(event) => choose(Number(event.currentTarget.value))}
    >
      {[...job.attempts].reverse().map(({ number, startUnixNs }) => (
        <option key={number} value={number}>
          Attempt {number} of {latest} · {dateTime(startUnixNs)}
        </option>
      ))}
    </select>
  );
}

function JobFindings({ findings, comparison }: FindingList): JSX.Element {
  return (
    <>
      {findings.length > 0 && <Findings findings={findings} />}
      {findings.length === 0 && Boolean(comparison?.rankCount) && (
        <p>No rank holds the others up.</p>
      )}
      <p class="muted">{comparison?.text} Each run has its own findings too.</p>
    </>
  );
}

export function JobPage(route: Route): JSX.Element {
  const name = route.parts[1]!;
  const attempt = parseIndex(route.query.attempt) ?? LATEST;
  useTitle(name);
  const live = { everyMs: 2 * LIVE_MS, keep: true };
  const job = useApi<{ job: Job }>(
    apiPath(["jobs", name], { name: route.query.name, attempt }),
    live,
  );
  const findings = useApi<FindingList>(apiPath(["jobs", name, "findings"], { attempt }), live);
  return (
    <Loaded from={job}>
      {({ job }) => (
        <>
          <header class="heading">
            <div>
              <h1 title={name}>{name}</h1>
              <p class="muted">
                <StateTag state={job.attempt.state} /> A job of{" "}
                {job.attempt.rankCount !== "0" && `${plural(job.attempt.rankCount, "rank")} in `}
                {plural(job.attempt.runCount, "run")} on {plural(job.attempt.hostCount, "node")}{" "}
                <AttemptChoice job={job} />
              </p>
            </div>
            <SeriesFigures summary={job.summary} />
          </header>
          <Card title="Findings">
            <Loaded from={findings}>{(list) => <JobFindings {...list} />}</Loaded>
          </Card>
          <Ranks {...route} summary={job.summary} attempt={attempt} isLive />
          <Card title="Runs">
            <RunTable filter={{ job: name, attempt }} offset={route.query.offset}>
              The job has no runs.
            </RunTable>
          </Card>
        </>
      )}
    </Loaded>
  );
}
