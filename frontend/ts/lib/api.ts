// Calls to the REST API with the page's session. Every change that a page makes goes through here.

import { t } from "./i18n";

export interface Problem {
  node?: string | null;
  option?: string | null;
  message: string;
  remedy: string;
  /** Where in the option's SQL. */
  at?: { line: number; column: number };
}

/** The server's problem document, or a server out of reach. */
export class Refusal extends Error {
  constructor(
    message: string,
    readonly status = 0,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

interface Options {
  headers?: Record<string, string>;
  /** For users' rows: a number that a float would change keeps its digits, as a `RawJSON`. */
  exact?: boolean;
}

export function parseExact(text: string): unknown {
  return JSON.parse(text, (_, value: unknown, { source }) =>
    typeof value === "number" && source !== undefined && String(value) !== source ? JSON.rawJSON(source) : value,
  );
}

/** A string is sent as it is, and any other body as JSON. */
export async function api<T = unknown>(
  method: string,
  path: string,
  body?: unknown,
  options: Options = {},
): Promise<T> {
  const isText = typeof body === "string";
  const response = await fetch(`/api/v1${path}`, {
    method,
    body: isText ? body : JSON.stringify(body),
    headers: { "Content-Type": isText ? "text/plain" : "application/json", ...options.headers },
  }).catch(() => {
    throw new Refusal(t("unreachable"));
  });
  const text = await response.text();
  if (response.ok) return (options.exact ? parseExact : JSON.parse)(text || "null") as T;
  if (response.status === 401) throw new Refusal(t("session-ended"), 401);
  const isDocument = response.headers.get("Content-Type")?.includes("json");
  const refusal = (isDocument ? JSON.parse(text) : {}) as { detail?: string; problems?: Problem[] };
  throw new Refusal(refusal.detail ?? (text || response.statusText), response.status, refusal.problems);
}

/** A path whose parts are escaped: at`/streams/${name}`. */
export function at(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map((value) => encodeURIComponent(value)));
}

/** Makes a call whose answer is dropped if a newer call has begun since. */
export function newestOnly(): <T>(call: Promise<T>) => Promise<T | undefined> {
  let newest: unknown;
  return async (call) => {
    newest = call;
    const answer = await call;
    return newest === call ? answer : undefined;
  };
}
