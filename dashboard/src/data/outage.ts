// Whether the server answers. All requests report here, so that a page has one banner for them.
import { useEffect, useState } from "preact/hooks";

export interface Outage {
  message: string;
  /** When all that the page shows was last known to be true. Undefined if nothing has come yet. */
  since?: Date;
}

/** A request that is repeated until it is answered. */
export interface Asker {
  askNow: () => void;
}

const unanswered = new Set<Asker>();
const watchers = new Set<() => void>();
let outage: Outage | undefined;
let lastAnswer: Date | undefined;

function announce(next: Outage | undefined): void {
  outage = next;
  watchers.forEach((watcher) => watcher());
}

export function noteNoAnswer(asker: Asker, message: string): void {
  unanswered.add(asker);
  if (outage?.message !== message) announce({ message, since: outage ? outage.since : lastAnswer });
}

/** The asker has its answer, or wants none any more. */
export function forget(asker: Asker): void {
  if (unanswered.delete(asker) && unanswered.size === 0) announce(undefined);
}

export function noteAnswer(asker: Asker): void {
  lastAnswer = new Date();
  forget(asker);
}

export function isUnanswered(asker: Asker): boolean {
  return unanswered.has(asker);
}

export function askAllAgain(): void {
  unanswered.forEach((asker) => asker.askNow());
}

export function useOutage(): Outage | undefined {
  const [state, setState] = useState(outage);
  useEffect(() => {
    const watcher = (): void => setState(outage);
    watchers.add(watcher);
    watcher();
    return () => void watchers.delete(watcher);
  }, []);
  return state;
}
