import { fit } from "./bytes.js";
import { newId } from "./event.js";
import type { Source } from "./guard.js";
import { Link, type Stats } from "./link.js";
import { Session } from "./session.js";
import { type ClientOptions, resolveSettings } from "./settings.js";

export interface SessionOptions {
  /** Replaces the client's. */
  keyId?: string | undefined;
  /** Opens the session as a sub-agent whose root runs in another process. */
  agentId?: string | undefined;
  /** Who began this turn. Say "retry" when running failed work again, which keeps its streaks. */
  source?: Source | undefined;
}

/** A connection to doomstop for one tenant. Nothing touches the network before the first session. */
export class Client {
  readonly #link: Link;

  constructor(options: ClientOptions = {}) {
    this.#link = new Link(resolveSettings(options));
  }

  /** The counts so far. */
  get stats(): Stats {
    return this.#link.stats;
  }

  /** Opens a session and begins a turn. An id continues a session, with its cost; the default is a new one. */
  session(id?: string, options: SessionOptions = {}): Session {
    const subject = {
      sessionId: fit(id) || newId(),
      keyId: fit(options.keyId) || this.#link.settings.keyId,
      agentId: fit(options.agentId),
      turn: { id: "" },
    };
    return new Session(this.#link, subject, options.source, Boolean(id));
  }

  /**
   * Waits for the events so far to reach Kafka, and returns whether they have left. A serverless
   * function must do this before it is frozen.
   */
  flush(timeoutMs = 5000): Promise<boolean> {
    return this.#link.flush(timeoutMs);
  }

  /** Flushes, and drops what is left after the timeout. Node needs no `close` in order to exit. */
  close(timeoutMs = 5000): Promise<void> {
    return this.#link.close(timeoutMs);
  }
}
