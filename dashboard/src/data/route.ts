// All that chooses a view is in the address, after the #, so that it works below any path.
import { useEffect, useState } from "preact/hooks";
import { type Query, queryText } from "./api";

export interface Route {
  parts: string[];
  query: Record<string, string | undefined>;
}

/** Step indexes. Both ends are included. */
export interface Range {
  first: number;
  last: number;
}

function unescaped(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function currentRoute(): Route {
  const [path = "", ...query] = location.hash.slice(1).split("?");
  return {
    parts: path.split("/").filter(Boolean).map(unescaped),
    query: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(currentRoute);
  useEffect(() => {
    const update = (): void => setRoute(currentRoute());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return route;
}

export function link(parts: string[], query: Query = {}): string {
  return `#/${parts.map(encodeURIComponent).join("/")}${queryText(query)}`;
}

/** The present view with some parameters changed. Undefined removes one. */
export function amended(changes: Query): string {
  const { parts, query } = currentRoute();
  return link(parts, { ...query, ...changes });
}

/** With `replace`, it leaves no entry in the history. */
export function go(address: string, replace = false): void {
  if (replace) location.replace(address);
  else location.hash = address;
}

export function parseIndex(text: string | undefined): number | undefined {
  return /^\d{1,15}$/.test(text ?? "") ? Number(text) : undefined;
}

export function parseRange(text: string | undefined): Range | undefined {
  const [first, last] = (text ?? "").split("-").map(parseIndex);
  return first !== undefined && last !== undefined && first <= last ? { first, last } : undefined;
}

/**
 * A step of a rank that has no number of the job's, with the count by which the rank's row or
 * finding has named it. The step's card then has the same name.
 */
export function stepQuery(index: string, ownCount?: string): Query {
  return { step: index, as: ownCount && ownCount !== index ? `${ownCount}.${index}` : undefined };
}

export function ownCountIn(query: Route["query"]): number | undefined {
  const [ownCount, index] = (query.as ?? "").split(".");
  return index === query.step ? parseIndex(ownCount) : undefined;
}

export function rangeText(range: Range | undefined): string | undefined {
  return range && `${range.first}-${range.last}`;
}

export function rangeQuery(range: Range | undefined): Query {
  return { firstIndex: range?.first, lastIndex: range?.last };
}
