import type { JSX } from "preact";
import { useOutage } from "../data/outage";
import type { StoredRun } from "../data/types";
import { useSession } from "./session";

type State = StoredRun["state"];

/** Each state's name, its colour and what it means. */
export const STATES: Record<Exclude<State, "STATE_UNSPECIFIED">, [string, string, string]> = {
  STATE_STUCK: ["Stuck", "bad", "It makes no progress, or a step hangs"],
  STATE_LIVE: ["Live", "good", "It is being recorded"],
  STATE_SILENT: ["Silent", "warn", "Nothing has come for a minute"],
  STATE_FAILED: ["Failed", "bad", "It has exited with an error"],
  STATE_KILLED: ["Killed", "bad", "A signal has ended it"],
  STATE_FINISHED: ["Finished", "", "It has exited with status 0"],
  STATE_ENDED: ["Ended", "", "The recording is over; the process may go on"],
  STATE_ERROR: ["Error", "bad", "The recording has failed"],
};

export function useIsLive(run: StoredRun | undefined): boolean {
  return !useSession().isViewer && !run?.end;
}

/** "exit status 3". Undefined unless the process has failed or was killed. */
export function exitOf({ end }: StoredRun): string | undefined {
  if (end?.exitSignal !== undefined)
    return end.killedForMemory ? "for lack of memory" : `by signal ${end.exitSignal}`;
  return end?.exitStatus ? `exit status ${end.exitStatus}` : undefined;
}

export function StateTag({ state, detail }: { state: State; detail?: string }): JSX.Element | null {
  const { isViewer } = useSession();
  const outage = useOutage();
  if (state === "STATE_UNSPECIFIED") return null;
  const isOpen = ["STATE_LIVE", "STATE_STUCK", "STATE_SILENT"].includes(state);
  const [name, colour, meaning] =
    isOpen && isViewer
      ? ["Cut", "warn", "The recording has no end"]
      : isOpen && outage
        ? ["Unknown", "", `It was ${STATES[state][0].toLowerCase()} when the server last answered`]
        : STATES[state];
  return (
    <span class={`tag ${colour}`} title={detail ? `${meaning}: ${detail}` : meaning}>
      {name}
    </span>
  );
}

export function RunState({ run }: { run: StoredRun }): JSX.Element {
  return <StateTag state={run.state} detail={exitOf(run) ?? run.end?.error} />;
}
