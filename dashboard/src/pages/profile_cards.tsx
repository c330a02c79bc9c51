// The cards that explain a step or a range of steps.
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useMemo, useRef } from "preact/hooks";
import { FlameGraph } from "../charts/flame_graph";
import { taskOf, ThreadTimeline } from "../charts/timeline";
import { apiPath } from "../data/api";
import { framesOf, functionsOf, subtract } from "../data/call_tree";
import { amended, go, parseIndex, type Route } from "../data/route";
import type { CallTree, Int, Profile, Step, StepExplanation, Timeline } from "../data/types";
import { type Resource, useApi } from "../data/use_api";
import { duration, plural, reasonColor, reasonName } from "../data/words";
import { Card, Choice, Empty, Loaded, Problem, useKeys } from "../parts/basics";
import { ChangeTable } from "../parts/changes";
import { FunctionTable } from "../parts/function_table";
import { Swatch } from "../parts/theme";
import { ResourcesCard } from "./resources_card";

const LONGEST_TIMELINE_NS = 3600e9;

interface Subject {
  profile: Profile;
  typical?: Profile;
}

interface Props extends Subject {
  runId: string;
  query: Route["query"];
  step?: Step;
  from: Int;
  to: Int;
}

type Threads = Resource<{ timeline: Timeline; stacks?: CallTree }>;

function meanOf(profile: Profile, ns: Int = profile.wallNs): number {
  return Number(ns) / Number(profile.stepCount);
}

export function Reasons({ profile }: Subject): JSX.Element {
  const reasons = profile.reasons
    .filter((time) => time.wallNs !== "0")
    .sort((a, b) => Number(b.wallNs) - Number(a.wallNs));
  return (
    <>
      <span class="stack tall">
        {reasons.map(({ reason, wallNs }) => (
          <i
            key={reason}
            style={{
              width: `${(100 * Number(wallNs)) / Number(profile.wallNs)}%`,
              background: reasonColor(reason),
            }}
          />
        ))}
      </span>
      <p class="legend">
        {reasons.map(({ reason, wallNs }) => (
          <Swatch
            key={reason}
            color={reasonColor(reason)}
            label={`${reasonName(reason)} ${duration(meanOf(profile, wallNs))}`}
          />
        ))}
        <span>Functions’ times rest on {plural(profile.stacks.sampleCount, "sample")}.</span>
      </p>
    </>
  );
}

/** The server's answer, which is the same as in findings and in the report. */
export function Verdict({
  profile,
  explanation,
  children,
}: {
  profile: Profile;
  explanation: Resource<{ explanation?: StepExplanation }>;
  children?: ComponentChildren;
}): JSX.Element {
  const isOne = profile.stepCount === "1";
  const answer = explanation.stale ? undefined : explanation.data?.explanation;
  const leastNs = 0.02 * Math.max(Number(answer?.wallNs), Number(answer?.usualNs));
  const heading = isOne ? "This step" : "Mean step";
  return (
    <>
      <p class="verdict">
        <b>{duration(meanOf(profile))}</b>
        {!isOne && ` is the mean of ${plural(profile.stepCount, "step")}`}
      </p>
      <Reasons profile={profile} />
      {answer && <p class="explanation">{answer.text}</p>}
      {explanation.error && <Problem message={explanation.error.message} />}
      {answer && (
        <div class="columns wide-first">
          <ChangeTable
            rows={answer.functions}
            headings={["Function", "Usual", heading]}
            leastNs={leastNs}
          />
          <ChangeTable
            rows={answer.reasons}
            headings={["Reason", "Usual", heading]}
            leastNs={leastNs}
          />
        </div>
      )}
      {children}
    </>
  );
}

function FlameCard({
  profile,
  typical,
  query,
  threads,
}: Props & { threads: Threads }): JSX.Element {
  const field = useRef<HTMLInputElement>(null);
  useKeys({ "/": () => field.current?.focus() });
  // The address lags behind the typing.
  useEffect(() => {
    if (field.current !== document.activeElement) field.current!.value = query.find ?? "";
  }, [query]);
  const thread = parseIndex(query.thread);
  const isOwn = thread === undefined;
  const cpuOnly = query.value === "cpu";
  const showsExtra = query.value === "extra" && isOwn && typical !== undefined;
  const tree = isOwn ? profile.stacks : threads.data?.stacks;
  const root = useMemo(() => {
    const frames = tree && framesOf(tree, cpuOnly, isOwn ? profile : undefined);
    if (frames && showsExtra)
      subtract(
        frames,
        framesOf(typical.stacks, false, typical),
        Number(profile.stepCount) / Number(typical.stepCount),
      );
    return frames;
  }, [tree, cpuOnly, showsExtra, typical]);
  const values: [string, string][] = [
    ["wall", "Wall"],
    ["cpu", "CPU"],
  ];
  if (isOwn && typical) values.push(["extra", "Difference"]);
  const whose: [string, string][] = [
    ["", "The step’s thread"],
    ["0", "All threads"],
  ];
  if (thread) whose.push([String(thread), `Thread ${thread}`]);
  const tools = (
    <>
      <input
        ref={field}
        type="search"
        placeholder="Search functions  /"
        aria-label="Search functions"
        defaultValue={query.find ?? ""}
        onKeyDown={(event) => event.key === "Escape" && event.currentTarget.blur()}
        onInput={(event) => go(amended({ find: event.currentTarget.value }), true)}
      />
      <Choice parameter="thread" value={query.thread} options={whose} />
      <Choice parameter="value" value={query.value} options={values} />
    </>
  );
  return (
    <Card title="Flame graph" tools={tools}>
      {!root ? (
        <Loaded from={threads}>{() => null}</Loaded>
      ) : root.value > 0 ? (
        <FlameGraph root={root} search={query.find ?? ""} showsExtra={showsExtra} />
      ) : (
        <Empty>
          No sample {cpuOnly && "on the CPU "}fell in this time. Choose more steps, or record with a
          higher --hz.
        </Empty>
      )}
      {tree?.pruned && (
        <p class="muted">The smallest frames are left out; their time is in their callers’.</p>
      )}
    </Card>
  );
}

function FunctionsCard({ profile, query, threads }: Props & { threads: Threads }): JSX.Element {
  const isOwn = parseIndex(query.thread) === undefined;
  const tree = isOwn ? profile.stacks : threads.data?.stacks;
  const showsAll = query.functions === "all" || Boolean(query.find);
  const rows = useMemo(
    () => tree && functionsOf(tree, isOwn ? profile : undefined, showsAll),
    [tree, showsAll],
  );
  const totalNs = rows?.reduce((ns, row) => ns + row.selfWall, 0) ?? 0;
  // Functions that hold all the time, and have none of their own, are the step's callers.
  const shown = rows?.filter((row) => showsAll || row.wall < 0.995 * totalNs || row.selfWall > 0);
  const options: [string, string][] = [
    ["telling", "Without kernel and callers"],
    ["all", "All"],
  ];
  return (
    <Card
      title="Functions"
      tools={<Choice parameter="functions" value={query.functions} options={options} />}
    >
      {shown ? (
        <FunctionTable functions={shown} totalNs={totalNs} query={query} />
      ) : (
        <Loaded from={threads}>{() => null}</Loaded>
      )}
    </Card>
  );
}

export function ProfileCards(props: Props): JSX.Element {
  const { runId, query, step, from, to } = props;
  const thread = parseIndex(query.thread);
  const isTooLong =
    Number(to) - Number(from) > LONGEST_TIMELINE_NS && !step && thread === undefined;
  const threads: Threads = useApi(
    isTooLong
      ? undefined
      : apiPath(["runs", runId, "timeline"], {
          from,
          to,
          columns: 600,
          tid: step?.tid,
          trackId: step?.trackId,
          stacksOf: thread,
        }),
    { keep: true },
  );
  const inner = useApi<{ steps: Step[]; pagination: { hasMore: boolean } }>(
    isTooLong
      ? undefined
      : apiPath(["runs", runId, "steps"], { from, to, limit: 300, brief: true }),
  );
  const isShown = (other: Step): boolean =>
    other.name !== "window" && !(other.name === step?.name && other.index === step.index);
  const steps =
    inner.data && !inner.data.pagination.hasMore ? inner.data.steps.filter(isShown) : [];
  return (
    <>
      <Card title="Threads">
        {isTooLong ? (
          <Empty>Zoom in to an hour or less to see the threads.</Empty>
        ) : (
          <Loaded from={threads}>
            {({ timeline }) =>
              timeline.tracks.length === 0 ? (
                <Empty>No sample fell in this time.</Empty>
              ) : (
                <ThreadTimeline
                  timeline={timeline}
                  steps={steps}
                  ownTid={step?.tid}
                  ownTask={step && taskOf(step)}
                  chosenTid={thread}
                />
              )
            }
          </Loaded>
        )}
      </Card>
      <ResourcesCard runId={runId} from={BigInt(from)} to={BigInt(to)} search={query.find} />
      <FlameCard {...props} threads={threads} />
      <FunctionsCard {...props} threads={threads} />
    </>
  );
}
