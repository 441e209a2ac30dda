/** One request to POST /v1/events. */

import type { Command } from "./commands.js";
import { asRecord, parse } from "./event.js";
import type { Settings } from "./settings.js";
import { unref } from "./timers.js";

const MAX_WAIT_MS = 30_000;
// Well past the server's patience, so that a batch is not resent while it may still land.
const TIMEOUT_MS = 15_000;
const MAX_RETRY_AFTER_MS = 60_000;

/** The server took nothing, and has said how long to stay away. */
export class Throttled extends Error {
  readonly retryAfterMs: number;

  constructor(response: Response) {
    super("doomstop answered 429: this token sends too much");
    this.retryAfterMs = Math.min(1000 * Number(response.headers.get("Retry-After")) || 0, MAX_RETRY_AFTER_MS);
  }
}

/** The server's reply. Indexes count the request's lines. */
export interface Body {
  error?: string;
  rejected?: { index: number }[];
  unknown?: string[];
  commands?: Command[];
}

/** Posts events. It throws if they should be sent again: a bad token is the server's to mend. */
export async function post(settings: Settings, lines: string[], request: AbortController): Promise<Body> {
  const waitMs = Math.ceil(Math.min(settings.awaitTimeoutMs, MAX_WAIT_MS));
  const timer = unref(setTimeout(() => request.abort(new Error("the request timed out")), TIMEOUT_MS + waitMs));
  try {
    const response = await settings.fetch(`${settings.url}/v1/events?wait_ms=${waitMs}`, {
      method: "POST",
      headers: {
        "Content-Type": "application/jsonl",
        ...(settings.token && { Authorization: `Bearer ${settings.token}` }),
      },
      body: lines.join("\n"),
      signal: request.signal,
    });
    const text = await response.text();
    if (response.status === 429) {
      throw new Throttled(response);
    }
    return readBody(response.status, text, lines);
  } finally {
    clearTimeout(timer);
  }
}

function readBody(status: number, text: string, lines: string[]): Body {
  const body = asRecord(parse(text));
  if (typeof body.accepted === "number" && (status === 200 || status === 400)) {
    return body;
  }
  const error = `doomstop answered ${status}: ${JSON.stringify(text.slice(0, 300))}`;
  if (status === 400 || status === 413) {
    return { error, rejected: lines.map((_, index) => ({ index })) };
  }
  throw new Error(error);
}

/** Node's fetch says only "fetch failed", and keeps the reason in the cause. */
export function describe(error: unknown): string {
  if (!(error instanceof Error)) {
    return String(error);
  }
  return (error.cause instanceof Error && error.cause.message) || error.message || error.name;
}
