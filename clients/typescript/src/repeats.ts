const REMEMBERED = 256; // forgetting only makes a session ask less

/** A call, as far as repeats go. The identity is "" if it has none. */
export interface Issued {
  readonly tool: string;
  readonly identity: string;
}

interface Run {
  count: number;
  step: number;
  failed: boolean;
  outcome: string;
  at: number;
  /** The latest came soon after the one before. */
  quick: boolean;
}

/**
 * Tells when an agent is going round faster than an observe could reach it. It decides only whether
 * to ask, and the processor decides the rest. The default rules observe such a session anyway, so a
 * healthy one is never slowed.
 */
export class Repeats {
  readonly #windowMs: number;
  readonly #successes = new Set<string>();
  // These three hold only what happened since the last progress.
  #calls = new Map<string, Run>();
  #errors = new Map<string, Run>();
  #text = "";

  /** @param windowMs How long an observe that is due may still be on its way. */
  constructor(windowMs: number) {
    this.#windowMs = windowMs;
  }

  /** Counts a call, and returns whether to ask about it. */
  issue(call: Issued, step: number): boolean {
    if (!call.identity) {
      return false;
    }
    const same = runOf(this.#calls, call.identity);
    same.quick = Date.now() - same.at < this.#windowMs;
    const ask = this.#repeating(call);
    if (same.step !== step) {
      same.count++;
    }
    same.step = step;
    same.at = Date.now();
    return ask;
  }

  /** Counts a call's result, and returns whether to ask about it. */
  finish(call: Issued, status: string, outcome: string): boolean {
    const same = runOf(this.#calls, call.identity);
    const errors = runOf(this.#errors, call.tool);
    const success = `${call.identity} ${outcome}`;
    same.failed = status !== "ok";
    if (status === "ok" && !(call.identity && outcome && this.#successes.has(success))) {
      if (this.#successes.size >= REMEMBERED) {
        this.#successes.clear();
      }
      this.#successes.add(success);
      same.count = 1;
      this.#calls = new Map([[call.identity, same]]);
      this.#errors = new Map();
      this.#text = "";
    } else if (status === "error" && errors.step !== same.step) {
      errors.count = errors.outcome === outcome ? errors.count + 1 : 1;
      errors.step = same.step;
      errors.outcome = outcome;
    }
    return call.identity !== "" && status !== "blocked" && this.#repeating(call);
  }

  /** Notes what the model said, and returns whether to ask about it. */
  say(digest: string): boolean {
    const again = digest === this.#text;
    this.#text = digest;
    return again;
  }

  /** After a compaction, reading something once more is progress. */
  forgetOutputs(): void {
    this.#successes.clear();
  }

  /** Whether the call has failed twice or quickly given one output three times, or its tool gave one error twice. */
  #repeating(call: Issued): boolean {
    const same = runOf(this.#calls, call.identity);
    const errors = runOf(this.#errors, call.tool);
    return (same.failed && same.count >= 2) || (same.quick && same.count >= 3) || errors.count >= 2;
  }
}

function runOf(table: Map<string, Run>, key: string): Run {
  const run = table.get(key) ?? { count: 0, step: 0, failed: false, outcome: "", at: 0, quick: false };
  if (table.size >= REMEMBERED) {
    table.clear();
  }
  table.set(key, run);
  return run;
}
