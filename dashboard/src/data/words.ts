import type { Code, Int, Run } from "./types";

function scaled(value: number, units: [number, string][]): string {
  const [size, unit] = units.find(([least]) => Math.abs(value) >= least * 0.9995) ?? units.at(-1)!;
  return `${Number((value / size).toPrecision(3))} ${unit}`;
}

export function duration(ns: Int | number): string {
  if (Number(ns) === 0) return "0";
  return scaled(Math.round(Number(ns)), [
    [86400e9, "d"],
    [3600e9, "h"],
    [60e9, "min"],
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
    [1, "ns"],
  ]);
}

export function signedDuration(ns: number): string {
  return (ns > 0 ? "+" : ns < 0 ? "−" : "") + duration(Math.abs(ns));
}

export function bytes(count: Int | number): string {
  return scaled(Number(count), [
    [1e9, "GB"],
    [1e6, "MB"],
    [1e3, "kB"],
    [1, "B"],
  ]);
}

export function signedBytes(count: Int | number): string {
  const value = Number(count);
  return (value > 0 ? "+" : value < 0 ? "−" : "") + bytes(Math.abs(value));
}

export function count(value: Int | number): string {
  return (typeof value === "string" ? BigInt(value) : value).toLocaleString("en");
}

export function plural(value: Int | number, noun: string): string {
  return `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;
}

export function percent(share: number): string {
  return `${Math.round(100 * share)}%`;
}

export function dateTime(unixNs: Int): string {
  return new Date(Number(unixNs) / 1e6).toLocaleString(undefined, {
    dateStyle: "medium",
    timeStyle: "medium",
  });
}

/** To the millisecond and with its zone, for finding a step in the job's log. */
export function exactTime(unixNs: Int): string {
  return new Date(Number(unixNs) / 1e6).toLocaleString(undefined, {
    year: "numeric",
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
    second: "2-digit",
    fractionalSecondDigits: 3,
    timeZoneName: "short",
  });
}

/** "24", or "24 of outer pass 3". Undefined if the job does not number the step. */
export function jobNumber(step?: { jobIndex?: Int; outerIndex?: Int }): string | undefined {
  if (step?.jobIndex === undefined) return undefined;
  return step.jobIndex + (step.outerIndex === undefined ? "" : ` of outer pass ${step.outerIndex}`);
}

export function age(unixNs: Int): string {
  const minutes = Math.floor((Date.now() - Number(unixNs) / 1e6) / 60e3);
  if (minutes < 0 || minutes >= 24 * 60) return dateTime(unixNs);
  return minutes < 1
    ? "just now"
    : minutes < 60
      ? `${minutes} min ago`
      : `${Math.floor(minutes / 60)} h ago`;
}

/** "REASON_RUN_QUEUE" is "run queue". */
export function enumWords(value: string): string {
  return String(value)
    .replace(/^(FUNCTION_)?[A-Z]+_/, "")
    .replaceAll("_", " ")
    .toLowerCase();
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** One of the program's messages, which begin in lower case and have no full stop. */
export function sentence(message: string): string {
  return capitalised(message) + (message.endsWith("?") ? "" : ".");
}

export function reasonName(reason: string): string {
  const special: Record<string, string> = {
    cpu: "CPU",
    gil: "GIL",
    child: "Child process",
    spin: "Spin-wait",
    "page fault": "Page faults",
    "behind task": "Behind another task",
  };
  return special[enumWords(reason)] ?? capitalised(enumWords(reason));
}

export function reasonColor(reason: string): string {
  return `var(--${enumWords(reason).replaceAll(" ", "-")}, var(--other-wait))`;
}

export function baseName(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1);
}

export function whereIs(code: Pick<Code, "file" | "line"> & Partial<Code>): string {
  if (code.file) return baseName(code.file) + (code.line ? `:${code.line}` : "");
  return baseName(code.module ?? "");
}

/** The command with its folders left out. */
export function titleOf(run: Run): string {
  const words = run.command.map((word) => (/^\.{0,2}\/\S*$/.test(word) && baseName(word)) || word);
  return words.join(" ").slice(0, 200) || `process ${run.pid}`;
}

export function nodeOf(run: Run): string {
  return run.node || run.host;
}

export function podName(pod: Run["pod"]): string | undefined {
  return pod && (pod.name ? `${pod.namespace}/${pod.name}` : pod.uid);
}

/** "rank 2", "ranks 0 to 7" or "ranks 0, 4". They must rise. */
export function ranksText(ranks: number[]): string {
  const [first, last] = [ranks[0] ?? 0, ranks.at(-1) ?? 0];
  if (ranks.length < 2) return ranks.length === 0 ? "" : `rank ${first}`;
  const isRange = ranks.length > 2 && last - first + 1 === ranks.length;
  return `ranks ${isRange ? `${first} to ${last}` : ranks.join(", ")}`;
}

/** A summary's time, which is zero where no step was seen whole. */
export function wholeTime(ns: Int): string {
  return ns === "0" ? "–" : duration(ns);
}
