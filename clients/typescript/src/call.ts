/** One tool call, and what is reported of it. */

import { digest, fit, utf8 } from "./bytes.js";
import { concealText, MAX_VALUE_BYTES } from "./conceal.js";
import { type Fields, Json } from "./event.js";
import { jsonOf, quickHash } from "./large.js";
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

// Only this much of each end of an output is masked, which bounds the work on one of any size.
const END_LENGTH = 32 << 10;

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
    const text = value == null ? undefined : jsonOf(value);
    const huge = text !== undefined && text.length > MAX_VALUE_BYTES;
    const bytes = huge ? quickHash(text) : utf8(text ?? "");
    this.identity = text && loopKey !== false ? digest(`${utf8(this.tool)}\n${bytes}`) : "";
    if (huge || bytes.length > MAX_VALUE_BYTES) {
      this.fields = { loop_key: this.identity };
    } else {
      this.fields = { [loopKey == null ? "arguments" : "loop_key"]: text && new Json(text) };
    }
  }
}

/** Finds what tells a text from others though the mask hides it. */
export type Details = (text: string) => string;

/** Returns an output as a result event has it, and its hash, which is "" if it has no JSON form. */
export function describeOutput(output: unknown, whole: boolean, details?: Details): { fields: Fields; hash: string } {
  const value = output ?? "";
  const text = typeof value === "string" ? value : jsonOf(value);
  if (text === undefined) {
    return { fields: {}, hash: "" };
  }
  const cut = text.length > 2 * END_LENGTH;
  const kept = cut ? text.slice(0, END_LENGTH) + text.slice(-END_LENGTH) : text;
  const hidden = (cut ? quickHash(text.slice(END_LENGTH, -END_LENGTH)) : "") + (details?.(kept) ?? "");
  // The rules may take one new line for an old one, but hardly four.
  const concealed = concealText((hidden && digest(hidden).replace(/.{8}/g, "$&\n")) + kept);

  const json = whole && text.length <= MAX_VALUE_BYTES ? jsonOf(value) : undefined;
  const fits = json !== undefined && utf8(json).length <= MAX_VALUE_BYTES;
  return { fields: { ...concealed, output: fits ? new Json(json) : undefined }, hash: concealed.output_hash ?? "" };
}
