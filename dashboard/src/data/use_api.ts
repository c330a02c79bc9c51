import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { type ApiError, asApiError, LONGEST_DEADLINE_MS, send } from "./api";
import { askAllAgain, forget, isUnanswered, noteAnswer, noteNoAnswer } from "./outage";

export interface Resource<Data> {
  data?: Data;
  /** Never an outage, which the banner tells of. */
  error?: ApiError;
  /** The data is still that of the path before. */
  stale: boolean;
  retry: () => void;
}

export interface Options {
  /** Asks again and again. A slow answer is asked for less often. */
  everyMs?: number;
  /** Shows the old data until the new has come, so that the page does not jump. */
  keep?: boolean;
  /** Its answer is always quick, so it shows soonest that the server has gone, or is back. */
  isHeartbeat?: boolean;
}

export const LIVE_MS = 1000;
const HEARTBEAT_DEADLINE_MS = 6000;
/** Of a request that is repeated. It doubles if missed, since a large job's answer may need more. */
const FIRST_DEADLINE_MS = 15_000;
const LONGEST_PAUSE_MS = 10_000;

/** Reads a path of the API, or nothing if that is undefined. It outlasts an outage. */
export function useApi<Data>(
  path: string | undefined,
  { everyMs, keep, isHeartbeat }: Options = {},
): Resource<Data> {
  const [state, setState] = useState<{ path?: string; data?: Data; error?: ApiError }>({});
  const [attempt, setAttempt] = useState(0);
  const latest = useRef({ path: "", text: "" });

  // An ordinary effect waits for a frame, and one request leads to the next.
  useLayoutEffect(() => {
    if (path === undefined) return;
    let abort = new AbortController();
    let timer = 0;
    let failures = 0;
    let deadlineMs = everyMs ? FIRST_DEADLINE_MS : LONGEST_DEADLINE_MS;
    const stop = (): void => {
      abort.abort();
      clearTimeout(timer);
    };
    const asker = {
      askNow: (): void => {
        stop();
        abort = new AbortController();
        void load();
      },
    };
    const again = (pauseMs: number): void => {
      const next = (): void => (document.hidden ? again(LIVE_MS) : void load());
      timer = setTimeout(next, Math.min(pauseMs, LONGEST_PAUSE_MS));
    };
    const fail = (error: ApiError): void => {
      latest.current = { path: "", text: "" };
      setState((old) => ({ path, data: old.path === path ? old.data : undefined, error }));
    };
    const load = async (): Promise<void> => {
      const { signal } = abort;
      const start = performance.now();
      try {
        const limit = isHeartbeat ? HEARTBEAT_DEADLINE_MS : deadlineMs;
        const text = await (await send(path, { signal, deadlineMs: limit })).text();
        if (signal.aborted) return;
        if (latest.current.path !== path || latest.current.text !== text)
          setState({ path, data: JSON.parse(text) });
        latest.current = { path, text };
      } catch (caught) {
        if (signal.aborted) return;
        const error = asApiError(caught);
        if (error.isOutage) {
          noteNoAnswer(asker, error.message);
          if (performance.now() - start > 0.9 * deadlineMs)
            deadlineMs = Math.min(2 * deadlineMs, LONGEST_DEADLINE_MS);
          return again(isHeartbeat ? LIVE_MS : LIVE_MS * 2 ** failures++);
        }
        fail(error);
      }
      const isBack = isHeartbeat && isUnanswered(asker);
      noteAnswer(asker);
      if (isBack) askAllAgain();
      failures = 0;
      if (everyMs) again(Math.max(everyMs, 5 * (performance.now() - start)));
    };
    void load();
    return () => {
      stop();
      forget(asker);
    };
  }, [path, everyMs, attempt]);

  const retry = (): void => setAttempt(attempt + 1);
  if (state.path === path) return { data: state.data, error: state.error, stale: false, retry };
  return { data: keep && path !== undefined ? state.data : undefined, stale: true, retry };
}
