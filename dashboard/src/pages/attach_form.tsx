import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { ProcessPicker } from "./process_picker";

export function AttachForm(props: {
  node: string;
  isBusy: boolean;
  /** Takes a NodeAttachRequest, and says whether a run has started. */
  attach: (request: object) => Promise<boolean>;
}): JSX.Element {
  const [pid, setPid] = useState("");
  const [kind, setKind] = useState("");
  const [isPicking, setIsPicking] = useState(false);
  const submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    const fields = new FormData(event.currentTarget as HTMLFormElement);
    const series = kind ? [{ name: String(fields.get("step")).trim(), kind }] : [];
    const options = { series, hz: Number(fields.get("hz")), durationNs: fields.get("duration") };
    // Without its process, the form cannot be sent again by a click that comes late.
    if (await props.attach({ pid: Number(pid), options })) setPid("");
  };
  const pick = (picked: number): void => {
    setPid(String(picked));
    setIsPicking(false);
  };
  return (
    <>
      <form onSubmit={(event) => void submit(event)}>
        <label>
          Process id
          <input
            type="number"
            min="1"
            max="4194304"
            required
            value={pid}
            onInput={(event) => setPid(event.currentTarget.value)}
          />
        </label>
        <button type="button" aria-expanded={isPicking} onClick={() => setIsPicking(!isPicking)}>
          Choose…
        </button>
        <label>
          Steps
          <select value={kind} onChange={(event) => setKind(event.currentTarget.value)}>
            <option value="">Find them</option>
            <option value="KIND_CALL">Calls of a function</option>
            <option value="KIND_LOOP">Passes of a loop</option>
          </select>
        </label>
        {kind && (
          <label>
            {kind === "KIND_CALL" ? "Function" : "Function or line"}
            <input
              name="step"
              required
              placeholder={kind === "KIND_CALL" ? "train_step" : "train.py:42"}
            />
          </label>
        )}
        <label>
          Samples a second
          <input name="hz" type="number" min="1" max="9999" defaultValue="99" required />
        </label>
        <label>
          For
          <select name="duration">
            <option value={60e9}>1 minute</option>
            <option value={600e9}>10 minutes</option>
            <option value={3600e9}>1 hour</option>
            <option value={0}>Until detached</option>
          </select>
        </label>
        <button class="primary" disabled={props.isBusy || !pid}>
          Attach
        </button>
      </form>
      {isPicking && <ProcessPicker node={props.node} onPick={pick} />}
    </>
  );
}
