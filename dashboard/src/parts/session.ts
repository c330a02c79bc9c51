import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Session } from "../data/types";

export const SessionContext = createContext<Session>({
  version: "",
  tokenName: "",
  mayAttach: false,
  isViewer: false,
  files: [],
});

export function useSession(): Session {
  return useContext(SessionContext);
}

/** Gives the recording that `stepscope view` has read a run from. */
export function useFileNames(): (runId: string) => string | undefined {
  const { files } = useSession();
  return (runId) => files.find((file) => file.runId === runId)?.name;
}
