import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { apiPath, asApiError, post } from "../data/api";
import { useOutage } from "../data/outage";
import { link } from "../data/route";
import type { FleetNode, NodeStatus, Run } from "../data/types";
import { bytes, podName, titleOf } from "../data/words";
import { Age, Card, Problem } from "../parts/basics";
import { useSession } from "../parts/session";
import { AttachForm } from "./attach_form";

/** A run that was detached keeps its row this long, so that a second click does not hit the next. */
const KEPT_ROW_MS = 2000;
/** A command's error says what was so when it was given. */
const ERROR_MS = 30_000;

interface Outcome {
  isBusy?: boolean;
  error?: string;
  started?: Run;
  detached?: Run;
}

/** Gives a node one command at a time. The function says whether the node has obeyed. */
function useCommands(
  node: string,
): [Outcome, (verb: string, body: object, run?: Run) => Promise<boolean>] {
  const [outcome, setOutcome] = useState<Outcome>({});
  // The buttons are disabled only once the page has been drawn again.
  const isBusy = useRef(false);
  useEffect(() => {
    if (outcome.isBusy || outcome.started || !(outcome.error ?? outcome.detached)) return;
    const timer = setTimeout(() => setOutcome({}), outcome.error ? ERROR_MS : KEPT_ROW_MS);
    return () => clearTimeout(timer);
  }, [outcome]);
  const command = async (verb: string, body: object, detached?: Run): Promise<boolean> => {
    if (isBusy.current) return false;
    isBusy.current = true;
    setOutcome({ isBusy: true, detached });
    try {
      const reply = await post<{ attachment?: { run: Run } }>(apiPath(["nodes", node, verb]), body);
      setOutcome({ started: reply.attachment?.run, detached });
      return true;
    } catch (caught) {
      const { message, status } = asApiError(caught);
      setOutcome({
        error:
          status === 0
            ? "no answer came, though the node may have obeyed; see its runs here"
            : message,
      });
      return false;
    } finally {
      isBusy.current = false;
    }
  };
  return [outcome, command];
}

function RunRows(props: {
  status: NodeStatus;
  outcome: Outcome;
  detach?: (run: Run) => void;
}): JSX.Element {
  const {
    status,
    outcome: { isBusy, detached },
    detach,
  } = props;
  const runs = status.runs.filter((run) => run.id !== detached?.id).concat(detached ?? []);
  runs.sort((a, b) => Number(BigInt(a.startUnixNs) - BigInt(b.startUnixNs)));
  if (runs.length === 0) return <p class="muted">Nothing is attached.</p>;
  return (
    <table>
      <tbody>
        {runs.map((run) => {
          const search = status.searches.find(({ runId }) => runId === run.id);
          const isGone = run === detached && !isBusy;
          return (
            <tr key={run.id}>
              <td class="wide">
                <a href={link(["runs", run.id])}>{titleOf(run)}</a>{" "}
                {search && <span class="tag warn">No step yet</span>}
                {search?.pending && <Problem message={search.pending} />}
              </td>
              <td class="tight muted">{podName(run.pod)}</td>
              <td class="tight muted">
                process {run.pid} · <Age of={run.startUnixNs} />
              </td>
              <td>
                {detach && (
                  <button
                    disabled={isBusy || isGone}
                    onClick={(event) => event.detail < 2 && detach(run)}
                  >
                    {isGone ? "Ended" : "Detach"}
                  </button>
                )}
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

function Connection({ node }: { node: FleetNode }): JSX.Element {
  if (useOutage()) return <span class="tag">Unknown</span>;
  if (node.connected) return <span class="tag good">Connected</span>;
  return (
    <span class="tag warn">
      Left <Age of={node.updatedUnixNs} />
    </span>
  );
}

export function NodeCard({ node }: { node: FleetNode }): JSX.Element {
  const { status, connected } = node;
  const { mayAttach } = useSession();
  const [outcome, command] = useCommands(status.name);
  const takesCommands = connected && mayAttach && status.allowsAttach;
  const detach = (run: Run): void => void command("detach", { pid: run.pid, runId: run.id }, run);
  const started = connected && status.runs.find((run) => run.id === outcome.started?.id);
  const isSearching = status.searches.some(({ runId }) => runId === outcome.started?.id);
  const facts = (
    <>
      <span class="muted">
        Linux {status.kernelRelease} · stepscope {status.profilerVersion}
        {status.spoolBytes !== "0" && ` · ${bytes(status.spoolBytes)} waiting`}
      </span>
      <a href={link([], { node: status.name })}>Its runs</a>
      <Connection node={node} />
    </>
  );
  // The form comes first, so that a new row does not move it from under the pointer.
  return (
    <Card title={status.name} tools={facts}>
      {takesCommands && (
        <AttachForm
          node={status.name}
          isBusy={outcome.isBusy ?? false}
          attach={(request) => command("attach", request)}
        />
      )}
      {connected && (
        <RunRows status={status} outcome={outcome} detach={takesCommands ? detach : undefined} />
      )}
      {connected && !takesCommands && (
        <p class="muted">
          {mayAttach ? (
            <>
              To attach from here, set <code>allow_attach = yes</code> in this node’s config.
            </>
          ) : (
            "Attaching takes a token with the right attach."
          )}
        </p>
      )}
      {outcome.error && <Problem message={outcome.error} />}
      {started && (
        <p role="status">
          {isSearching ? "Looking for the steps of" : "Attached to"} process {started.pid}.{" "}
          <a href={link(["runs", started.id])}>Open the run</a>
        </p>
      )}
    </Card>
  );
}
