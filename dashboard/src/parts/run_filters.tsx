import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Query } from "../data/api";
import { amended, go, link, type Route } from "../data/route";
import type { Finding } from "../data/types";
import { enumWords } from "../data/words";
import { useKeys } from "./basics";
import { kindName } from "./findings";
import { STATES } from "./run_state";

const PARAMETERS = ["search", "job", "node", "command", "state", "finding"];
const KINDS: Finding["kind"][] = [
  "KIND_STUCK",
  "KIND_HANG",
  "KIND_STRAGGLER",
  "KIND_FAILURES",
  "KIND_SLOW_STEPS",
  "KIND_SHIFT",
  "KIND_TREND",
  "KIND_BOTTLENECK",
  "KIND_BETWEEN_STEPS",
  "KIND_BLOCKED_LOOP",
  "KIND_CPU_SHORTAGE",
  "KIND_MEMORY_GROWTH",
  "KIND_OUT_OF_MEMORY",
  "KIND_COPY_ON_WRITE",
  "KIND_GPU_IDLE",
  "KIND_GPU_BOUND",
  "KIND_GPU_THROTTLED",
  "KIND_PIPELINE",
  "KIND_LONGEST_PROCESSES",
];
/** A pause in typing, after which the server is asked. */
const TYPING_MS = 200;

/** The filters in the address, as the API takes them. */
export function filterIn(query: Route["query"]): Query {
  const given: Route["query"] = { ...query, node: query.node ?? query.host };
  return Object.fromEntries(
    PARAMETERS.filter((name) => given[name]).map((name) => [name, given[name]]),
  );
}

function choose(parameter: string, value: string): void {
  const changes = { [parameter]: value, offset: undefined };
  go(amended(parameter === "node" ? { ...changes, host: undefined } : changes), true);
}

/** A field that tells of its text once typing pauses. */
export function TextFilter(props: {
  label: string;
  hint: string;
  value: string;
  onText: (text: string) => void;
}): JSX.Element {
  const [typed, setTyped] = useState<string>();
  useEffect(() => {
    if (typed === undefined) return;
    if (typed === props.value) return setTyped(undefined);
    const timer = setTimeout(() => props.onText(typed), TYPING_MS);
    return () => clearTimeout(timer);
  }, [typed, props.value]);
  return (
    <label>
      {props.label}
      <input
        type="search"
        placeholder={props.hint}
        value={typed ?? props.value}
        onInput={(event) => setTyped(event.currentTarget.value)}
      />
    </label>
  );
}

export function RunFilters({ filter }: { filter: Query }): JSX.Element {
  const form = useRef<HTMLFormElement>(null);
  useKeys({ "/": () => form.current?.querySelector("input")?.focus() });
  const text = (label: string, hint: string): JSX.Element => {
    const parameter = label.toLowerCase();
    const value = String(filter[parameter] ?? "");
    return (
      <TextFilter
        label={label}
        hint={hint}
        value={value}
        onText={(typed) => choose(parameter, typed)}
      />
    );
  };
  const list = (label: string, options: [string, string][]): JSX.Element => (
    <label>
      {label}
      <select
        value={String(filter[label.toLowerCase()] ?? "")}
        onChange={(event) => choose(label.toLowerCase(), event.currentTarget.value)}
      >
        <option value="">Any</option>
        {options.map(([value, name]) => (
          <option key={value} value={enumWords(value).replaceAll(" ", "_")}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
  return (
    <form ref={form} class="filters" role="search" onSubmit={(event) => event.preventDefault()}>
      {text("Search", "Any part of a job, node, pod or command")}
      {text("Job", "Its whole name")}
      {text("Node", "Its whole name")}
      {text("Command", "A part of it")}
      {list(
        "State",
        Object.entries(STATES).map(([state, [name]]) => [state, name]),
      )}
      {list(
        "Finding",
        KINDS.map((kind) => [kind, kindName(kind)]),
      )}
      {Object.keys(filter).length > 0 && (
        <a class="button" href={link([])}>
          Clear
        </a>
      )}
    </form>
  );
}
