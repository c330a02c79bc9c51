// The page of `stepscope export --format html`. Its data is in the page, so it asks no server.
import { type JSX, render } from "preact";
import { useMemo, useState } from "preact/hooks";
import { FlameGraph } from "./charts/flame_graph";
import { StepChart } from "./charts/step_chart";
import { extentOf } from "./charts/step_plot";
import { framesOf } from "./data/call_tree";
import { amended, go, parseIndex, type Route, useRoute } from "./data/route";
import type {
  CallTree,
  Chart,
  Finding,
  Gap,
  Profile,
  Step,
  StepExplanation,
  StoredRun,
} from "./data/types";
import { count, duration, titleOf } from "./data/words";
import { Verdict } from "./pages/profile_cards";
import { RunHeading } from "./pages/run_heading";
import { StepFacts } from "./pages/selection";
import { Card, Choice, Empty, Problem, useTitle } from "./parts/basics";
import { Findings } from "./parts/findings";
import { EMPTY_SESSION, SessionContext } from "./parts/session";
import { ThemeContext, useThemeChoice } from "./parts/theme";

interface PageData {
  run: StoredRun;
  findings: { findings: Finding[] };
  gaps: { gaps: Gap[] };
  chart: Chart;
  profile: Profile;
  allThreads: CallTree | null;
  /** The slowest, and those that findings name. */
  steps: { detail: { step: Step; stacks: CallTree }; why: { explanation?: StepExplanation } }[];
}

const data: PageData = JSON.parse(document.getElementById("data")!.textContent);

function stepAt(index: number | string | undefined): PageData["steps"][number] | undefined {
  return data.steps.find(({ detail }) => detail.step.index === String(index));
}

function Flames({ profile, query }: { profile: Profile; query: Route["query"] }): JSX.Element {
  const [search, setSearch] = useState("");
  const others = profile === data.profile ? data.allThreads : null;
  const tree = query.thread === "0" && others ? others : profile.stacks;
  const cpuOnly = query.value === "cpu";
  const root = useMemo(
    () => framesOf(tree, cpuOnly, tree === others ? undefined : profile),
    [tree, cpuOnly],
  );
  const tools = (
    <>
      <input
        type="search"
        placeholder="Search functions"
        aria-label="Search functions"
        onInput={(event) => setSearch(event.currentTarget.value)}
      />
      {others && (
        <Choice
          parameter="thread"
          value={query.thread}
          options={[
            ["", "The steps’ thread"],
            ["0", "All threads"],
          ]}
        />
      )}
      <Choice
        parameter="value"
        value={query.value}
        options={[
          ["wall", "Wall"],
          ["cpu", "CPU"],
        ]}
      />
    </>
  );
  return (
    <Card title="Flame graph" tools={tools}>
      {root.value > 0 ? (
        <FlameGraph root={root} search={search} showsExtra={false} />
      ) : (
        <Empty>No sample {cpuOnly && "on the CPU "}fell in this time.</Empty>
      )}
    </Card>
  );
}

function Chosen({ query }: Route): JSX.Element {
  const index = parseIndex(query.step);
  const chosen = stepAt(index);
  const profile = useMemo(
    () =>
      chosen
        ? { ...chosen.detail.step, stepCount: "1", stacks: chosen.detail.stacks }
        : data.profile,
    [chosen],
  );
  const choice = (
    <select
      aria-label="Step"
      value={chosen?.detail.step.index ?? ""}
      onChange={(event) => go(amended({ step: event.currentTarget.value }))}
    >
      <option value="">All steps</option>
      {data.steps.map(({ detail: { step } }) => (
        <option key={step.index} value={step.index}>
          Step {count(step.index)}, {duration(step.wallNs)}
        </option>
      ))}
    </select>
  );
  return (
    <>
      {profile.stepCount !== "0" && (
        <Card
          title={chosen ? `Step ${count(chosen.detail.step.index)}` : "All steps"}
          tools={choice}
        >
          {index !== undefined && !chosen && (
            <p class="muted" role="status">
              This file has single steps only for the slowest and for those in findings. To open
              step {count(index)}, use <code>stepscope view</code>.
            </p>
          )}
          <Verdict
            profile={profile}
            explanation={{ data: chosen?.why, stale: false, retry: () => {} }}
          />
          {chosen && <StepFacts step={chosen.detail.step} />}
        </Card>
      )}
      <Flames profile={profile} query={query} />
    </>
  );
}

function ExportedRun(): JSX.Element {
  const route = useRoute();
  const [theme] = useThemeChoice();
  const { run, chart } = data;
  useTitle(titleOf(run.info));
  const stepLink = (series: string, index: string): string | undefined =>
    series === chart.name && stepAt(index) ? amended({ step: index }) : undefined;
  return (
    <ThemeContext.Provider value={theme}>
      <main>
        <div class="loaded">
          <RunHeading run={run} linksJob={false} />
          {run.end?.error && <Problem message={`The run ended with an error: ${run.end.error}`} />}
          <Card title="Findings">
            {data.findings.findings.length > 0 ? (
              <Findings findings={data.findings.findings} stepLink={stepLink} />
            ) : (
              <p class="muted">Nothing stands out.</p>
            )}
          </Card>
          <Card title="Steps" tools={<code>{chart.name}</code>}>
            {chart.rows.length === 0 ? (
              <Empty>The run has no steps.</Empty>
            ) : (
              <StepChart
                chart={chart}
                view={extentOf(chart)}
                gaps={data.gaps.gaps}
                selected={parseIndex(route.query.step)}
                height={230}
                onStep={(step) => go(amended({ step }))}
                onRange={() => {}}
              />
            )}
          </Card>
          <Chosen {...route} />
        </div>
      </main>
    </ThemeContext.Provider>
  );
}

render(
  <SessionContext.Provider value={{ ...EMPTY_SESSION, isViewer: true }}>
    <ExportedRun />
  </SessionContext.Provider>,
  document.getElementById("app")!,
);
