import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { apiPath, asApiError, type Query, send } from "../data/api";
import { Problem } from "./basics";

const FORMATS: [string, Query][] = [
  ["pprof", { format: "pprof" }],
  ["Perfetto", { format: "perfetto" }],
  ["speedscope", { format: "speedscope" }],
  ["Flame graph, SVG", { format: "svg" }],
  ["Folded stacks", { format: "folded" }],
  ["Folded, CPU only", { format: "folded", value: "cpu" }],
];

// A plain link could not carry the token.
async function download(path: string): Promise<void> {
  const reply = await send(path);
  const anchor = document.createElement("a");
  anchor.download = reply.headers.get("Content-Disposition")?.split("filename=")[1] ?? "";
  anchor.href = URL.createObjectURL(await reply.blob());
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}

export function ExportMenu({
  runId,
  label,
  query,
}: {
  runId: string;
  label: string;
  query: Query;
}): JSX.Element {
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  const closeAtEscape = (event: KeyboardEvent & { currentTarget: HTMLDetailsElement }): void => {
    if (event.key !== "Escape" || !event.currentTarget.open) return;
    event.preventDefault();
    event.currentTarget.open = false;
  };
  const choose = (event: Event, format: Query): void => {
    const menu = (event.target as Element).closest("details")!;
    setState({ isBusy: true });
    download(apiPath(["runs", runId, "export"], { ...query, ...format })).then(
      () => {
        setState({});
        menu.open = false;
      },
      (error) => setState({ error: asApiError(error).message }),
    );
  };
  return (
    <details class="menu" onKeyDown={closeAtEscape}>
      <summary class="button">{state.isBusy ? "Exporting…" : label}</summary>
      <div>
        {FORMATS.map(([name, format]) => (
          <button key={name} disabled={state.isBusy} onClick={(event) => choose(event, format)}>
            {name}
          </button>
        ))}
        {state.error && <Problem message={state.error} />}
      </div>
    </details>
  );
}
