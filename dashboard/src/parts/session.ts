import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Session } from "../data/types";

export const EMPTY_SESSION: Session = {
  version: "",
  tokenName: "",
  mayAttach: false,
  isViewer: false,
  files: [],
};

export const SessionContext = createContext(EMPTY_SESSION);

export function useSession(): Session {
  return useContext(SessionContext);
}

/** Gives the recording that `stepscope view` has read a run from. */
export function useFileNames(): (runId: string) => string | undefined {
  const { files } = useSession();
  return (runId) => files.find((file) => file.runId === runId)?.name;
}
