import type { Step } from "./guard.js";
import type { Session } from "./session.js";

/** How one API writes a history. */
export interface Format<Item> {
  /** The id of the call that an item answers, if it is a tool's result. */
  resultOf(item: Item): string | undefined;
  userMessage(text: string): Item;
}

/** Follows the history of one run, from request to request. */
export class History<Item> {
  readonly #session: Session;
  readonly #format: Format<Item>;
  // By the id of the call whose result it follows.
  readonly #advice = new Map<string | undefined, string>();
  #length = 0;

  constructor(session: Session, format: Format<Item>) {
    this.#session = session;
    this.#format = format;
  }

  /**
   * Returns the items to send in a step. Advice stays in its place in every later request, because
   * some providers refuse a history that has changed. A history that has shrunk was compacted.
   */
  prepare(items: Item[], step: Step): Item[] {
    if (items.length < this.#length) {
      this.#session.compaction();
    }
    this.#length = items.length;

    const { resultOf, userMessage } = this.#format;
    const last = items.at(-1);
    const anchor = last && resultOf(last);
    if (step.advice && anchor) {
      this.#advice.set(anchor, step.advice);
    }
    const advised = items.flatMap((item) => {
      const advice = this.#advice.get(resultOf(item));
      return advice ? [item, userMessage(advice)] : [item];
    });
    return step.advice && !anchor ? [...advised, userMessage(step.advice)] : advised;
  }
}
