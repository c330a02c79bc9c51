export type Query = Record<string, string | number | boolean | undefined>;

const TOKEN_KEY = "stepscope.token";
const NO_ANSWER = "the server does not answer; check that it is running";
/** The server itself gives up on a query after two minutes, and on a node after 40 s. */
export const LONGEST_DEADLINE_MS = 130_000;
const COMMAND_DEADLINE_MS = 45_000;

export class ApiError extends Error {
  /** The status is 0 if no answer came. */
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }

  /** The server or its database is away, which is no fault of the request. */
  get isOutage(): boolean {
    return [0, 502, 503].includes(this.status);
  }
}

export function queryText(query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** A route below /api/v1. Each part is escaped. */
export function apiPath(parts: (string | number)[], query: Query = {}): string {
  return parts.map((part) => encodeURIComponent(part)).join("/") + queryText(query);
}

/** The token lasts as long as the tab. */
export function setToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function hasToken(): boolean {
  return Boolean(sessionStorage.getItem(TOKEN_KEY));
}

/** The deadline covers the reply's body too. */
export async function send(
  path: string,
  { deadlineMs = LONGEST_DEADLINE_MS, ...options }: RequestInit & { deadlineMs?: number } = {},
): Promise<Response> {
  const headers = new Headers(options.headers);
  if (hasToken()) headers.set("Authorization", `Bearer ${sessionStorage.getItem(TOKEN_KEY)}`);
  const deadline = AbortSignal.timeout(deadlineMs);
  const signal = options.signal ? AbortSignal.any([options.signal, deadline]) : deadline;
  const reply = await fetch(`api/v1/${path}`, { ...options, headers, signal }).catch(() => {
    throw new ApiError(NO_ANSWER, 0);
  });
  if (reply.ok) return reply;
  const body: { error?: string } = await reply.json().catch(() => ({}));
  throw new ApiError(
    body.error ?? `the server answered ${reply.status}; see its log`,
    reply.status,
  );
}

export async function post<Reply>(path: string, body: object): Promise<Reply> {
  const headers = { "Content-Type": "application/json" };
  const request = { method: "POST", headers, body: JSON.stringify(body) };
  return (await send(path, { ...request, deadlineMs: COMMAND_DEADLINE_MS })).json();
}

export function asApiError(error: unknown): ApiError {
  return error instanceof ApiError ? error : new ApiError(NO_ANSWER, 0);
}
