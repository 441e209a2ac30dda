/** One tool call, and what is reported of it. */

import { digest, fit, utf8 } from "./bytes.js";
import { canonical } from "./canonical.js";
import { concealOutput, MAX_VALUE_BYTES } from "./conceal.js";
import { type Fields, Json } from "./event.js";
import type { Issued } from "./repeats.js";

export interface CallOptions {
  /** Stands in for the arguments as the call's identity. `false` exempts the call from the loop rules. */
  loopKey?: unknown;
}

export interface ToolOptions<Args extends unknown[]> {
  /** Default: the function's name. */
  name?: string | undefined;
  /** Takes the tool's arguments, and returns the call's identity. `false` exempts the tool from the loop rules. */
  loopKey?: ((...args: Args) => unknown) | false | undefined;
}

/** A call that is running. */
export interface Call {
  /** Reports an error that the tool returns and does not throw. */
  fail(error: unknown): void;
}

export type Status = "ok" | "error" | "blocked";

export class CallRecord implements Issued {
  readonly id: string;
  readonly tool: string;
  readonly identity: string;
  /** The arguments or the loop key, as an event has them. */
  readonly fields: Fields;

  constructor(id: string, tool: string, args: unknown, { loopKey }: CallOptions) {
    this.id = id;
    this.tool = fit(tool || "unnamed");
    const value = loopKey ?? args;
    const text = value == null ? undefined : canonical(value);
    const bytes = utf8(text ?? "");
    this.identity = text && loopKey !== false ? digest(`${utf8(this.tool)}\n${bytes}`) : "";
    if (bytes.length > MAX_VALUE_BYTES) {
      this.fields = { loop_key: this.identity };
    } else {
      this.fields = { [loopKey == null ? "arguments" : "loop_key"]: text && new Json(text) };
    }
  }
}

/** Returns an output as a result event has it, and its hash, which is "" if it has no JSON form. */
export function describeOutput(output: unknown, whole: boolean): { fields: Fields; hash: string } {
  const concealed = concealOutput(output ?? "");
  const text = whole ? canonical(output ?? "") : undefined;
  const fits = text !== undefined && utf8(text).length <= MAX_VALUE_BYTES;
  return { fields: fits ? { output: new Json(text) } : { ...concealed }, hash: concealed.output_hash ?? "" };
}
