// What a run's page shows while no step is chosen.
import type { JSX } from "preact";
import { apiPath } from "../data/api";
import { timesByOwner } from "../data/call_tree";
import { amended } from "../data/route";
import type { Step, StoredRun } from "../data/types";
import { type Options, useApi } from "../data/use_api";
import { count, duration, exactTime, jobNumber, percent, reasonName, whereIs } from "../data/words";
import { Card, Loaded } from "../parts/basics";
import { Located } from "../parts/located";
import { Reasons } from "./profile_cards";
import { useTypical } from "./selection";

function Typical({ run }: { run: StoredRun }): JSX.Element | null {
  const typical = useTypical(run);
  if (!typical) return null;
  const wallNs = Number(typical.wallNs) / Number(typical.stepCount);
  const rows = timesByOwner(typical)
    .filter(([, ns]) => ns >= wallNs / 200)
    .sort(([, a], [, b]) => b - a)
    .slice(0, 8);
  return (
    <Card title="A typical step" tools={<b>{duration(wallNs)}</b>}>
      <Reasons profile={typical} />
      <table>
        <tbody>
          {rows.map(([code, ns], i) => (
            <tr key={i}>
              <td class="wide clip" title={code.name}>
                <Located where={whereIs(code)}>
                  <code>{code.name}</code>
                </Located>
              </td>
              <td class="number">{duration(ns)}</td>
              <td>
                <span class="meter">
                  <i style={{ width: percent(ns / wallNs) }} />
                </span>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

export function Overview({ run, live }: { run: StoredRun; live: Options }): JSX.Element {
  const query = {
    name: run.summary.mainSeries,
    order: "duration",
    descending: true,
    limit: 10,
    brief: true,
  };
  const slowest = useApi<{ steps: Step[] }>(apiPath(["runs", run.id, "steps"], query), live);
  const mainReason = (step: Step): string | undefined =>
    step.reasons.toSorted((a, b) => Number(b.wallNs) - Number(a.wallNs))[0]?.reason;
  return (
    <div class="columns uneven">
      <Card title="Slowest steps">
        <Loaded from={slowest}>
          {({ steps }) => (
            <table>
              <thead>
                <tr>
                  <th>Step</th>
                  {steps.some(jobNumber) && <th>The job’s step</th>}
                  <th>Mostly</th>
                  <th class="number">Wall</th>
                </tr>
              </thead>
              <tbody>
                {steps.map((step) => (
                  <tr key={step.index}>
                    <td class="wide clip" title={`Began ${exactTime(step.startUnixNs)}`}>
                      <a href={amended({ step: step.index })}>Step {count(step.index)}</a>{" "}
                      <code class="muted">{step.command}</code>
                    </td>
                    {steps.some(jobNumber) && <td class="tight">{jobNumber(step)}</td>}
                    <td class="tight">{reasonName(mainReason(step) ?? "")}</td>
                    <td class="number">{duration(step.wallNs)}</td>
                  </tr>
                ))}
              </tbody>
            </table>
          )}
        </Loaded>
      </Card>
      <Typical run={run} />
    </div>
  );
}
