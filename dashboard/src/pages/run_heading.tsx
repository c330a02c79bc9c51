import type { JSX } from "preact";
import { link } from "../data/route";
import type { StoredRun } from "../data/types";
import { dateTime, duration, nodeOf, plural, podName, ranksText, titleOf } from "../data/words";
import { exitOf, RunState } from "../parts/run_state";
import { SeriesFigures } from "./series_parts";

export function RunHeading({ run, linksJob }: { run: StoredRun; linksJob: boolean }): JSX.Element {
  const { info, summary } = run;
  const losses = [
    summary.lostSampleCount !== "0" && `${plural(summary.lostSampleCount, "sample")} lost`,
    summary.lostStepCount !== "0" && `${plural(summary.lostStepCount, "step")} lost`,
    run.rolledUpStepCount !== "0" &&
      `${plural(run.rolledUpStepCount, "old step")} removed by retention`,
  ].filter(Boolean);
  return (
    <header class="heading">
      <div>
        <h1 title={info.command.join(" ")}>{titleOf(info)}</h1>
        <p class="muted">
          <RunState run={run} /> {exitOf(run) && `${exitOf(run)} · `}
          {info.job && (
            <>
              {linksJob ? <a href={link(["jobs", info.job])}>{info.job}</a> : info.job}
              {run.ranks.length > 0 && `, ${ranksText(run.ranks)}`} ·{" "}
            </>
          )}
          Process {info.pid} on {nodeOf(info)}
          {info.pod && `, pod ${podName(info.pod)}`} · {dateTime(info.startUnixNs)} ·{" "}
          {duration(summary.durationNs)}
          {losses.length > 0 && <span class="failed"> · {losses.join(", ")}</span>}
        </p>
      </div>
      <SeriesFigures summary={summary} />
    </header>
  );
}
