import { fit } from "./bytes.js";

/** How a client reaches doomstop, and what it sends. Every field has a default. */
export interface ClientOptions {
  /** Default: DOOMSTOP_URL, or else http://127.0.0.1:8787. */
  url?: string | undefined;
  /** Default: DOOMSTOP_TOKEN. */
  token?: string | undefined;
  /** Needed only without a token, or with an operator's. */
  tenant?: string | undefined;
  /** Names the API key that sessions spend from. It is never the secret. */
  keyId?: string | undefined;
  /** Bounds the wait for one answer, once the events ahead of it have left. Default: 250. */
  awaitTimeoutMs?: number | undefined;
  /** Bounds a turn's one wait for the stops in force. Default: 2,000. */
  startTimeoutMs?: number | undefined;
  /** Ask before every step and call, for agents faster than the round trip. */
  alwaysAwait?: boolean | undefined;
  /** Refuse steps and calls, with Unavailable, while doomstop cannot be asked. */
  failClosed?: boolean | undefined;
  /** Send tool outputs whole, in place of their hashes. */
  sendOutputs?: boolean | undefined;
  /** Send the model's words, in place of their digest. */
  sendText?: boolean | undefined;
  /** How many events may wait to be sent. Usage is kept beyond it. Default: 10,000. */
  buffer?: number | undefined;
  /** How much usage may wait before it is summed. Other events have as much room again. Default: 32 MiB. */
  bufferBytes?: number | undefined;
  /** Default: the global fetch. */
  fetch?: typeof fetch | undefined;
  /** Receives each warning. Default: console.warn. */
  warn?: ((message: string) => void) | undefined;
}

export type Settings = { readonly [Name in keyof ClientOptions]-?: NonNullable<ClientOptions[Name]> };

export function resolveSettings(options: ClientOptions): Settings {
  const url = (options.url || environment("DOOMSTOP_URL") || "http://127.0.0.1:8787").trim().replace(/\/+$/, "");
  if (!/^https?:\/\/[^/]/i.test(url) || !URL.canParse(url) || new URL(url).password) {
    throw new TypeError("doomstop: the URL must look like http://127.0.0.1:8787");
  }
  const token = (options.token || environment("DOOMSTOP_TOKEN")).trim();
  if (!/^[ -~]*$/.test(token)) {
    throw new TypeError("doomstop: the token must be one line, as `doomstop token` prints it");
  }
  const warn = options.warn ?? ((message) => console.warn(message));
  const send = options.fetch;
  return {
    url,
    token,
    tenant: fit(options.tenant),
    keyId: fit(options.keyId),
    awaitTimeoutMs: amount("awaitTimeoutMs", options.awaitTimeoutMs ?? 250),
    startTimeoutMs: amount("startTimeoutMs", options.startTimeoutMs ?? 2000),
    alwaysAwait: options.alwaysAwait ?? false,
    failClosed: options.failClosed ?? false,
    sendOutputs: options.sendOutputs ?? false,
    sendText: options.sendText ?? false,
    buffer: amount("buffer", options.buffer ?? 10_000),
    bufferBytes: amount("bufferBytes", options.bufferBytes ?? 32 << 20),
    // Some runtimes refuse a fetch that is called as a method of another object.
    fetch: (input, init) => (send ?? fetch)(input, init),
    warn: (message) => warn(`doomstop: ${message}`),
  };
}

function amount(name: string, value: number): number {
  if (typeof value !== "number" || !(value >= 0)) {
    throw new RangeError(`doomstop: ${name} must be a number, 0 or more`);
  }
  return value;
}

function environment(name: string): string {
  const host = globalThis as { process?: { env?: Record<string, string | undefined> } };
  return host.process?.env?.[name] ?? "";
}
