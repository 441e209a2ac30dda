import { crc32, fit } from "./bytes.js";
import { type Call, type CallOptions, CallRecord, type ToolOptions } from "./call.js";
import { Stopped } from "./commands.js";
import { newId } from "./event.js";
import { Guard, type Source, type Step } from "./guard.js";
import type { Link } from "./link.js";
import { readReply } from "./reply.js";
import type { Subject } from "./standing.js";
import { type Spend, spendFields, type UsageOptions } from "./usage.js";

const SOURCES: readonly Source[] = ["human", "schedule", "agent", "retry"];

/** One agent's part in a session, from `client.session`. Its tools may be called concurrently. */
export class Session {
  readonly id: string;
  /** @internal */
  readonly guard: Guard;

  /** @internal */
  constructor(link: Link, subject: Subject, source: Source | undefined, named = false) {
    this.id = subject.sessionId;
    this.guard = new Guard(link, subject);
    if (named) {
      this.guard.holdTurn(this.#checked(source));
    } else {
      this.turn(source);
    }
  }

  /** The guard, once its turn has been reported. */
  get #active(): Guard {
    this.guard.releaseTurn();
    return this.guard;
  }

  #checked(source: Source | undefined): Source {
    if (source && !SOURCES.includes(source)) {
      throw new TypeError(`doomstop: the source ${JSON.stringify(source)} is not human, schedule, agent or retry`);
    }
    return source || (this.guard.channel.subject.agentId ? "agent" : "human");
  }

  /** The stop that this turn has obeyed. */
  get stopped(): Stopped | undefined {
    return this.guard.stopped && new Stopped(this.guard.stopped);
  }

  /** Whether the processor has told this turn to ask before it acts. */
  get observed(): boolean {
    return this.guard.channel.standing.observed;
  }

  /** Begins another turn. One from "human" or "schedule" clears streaks, the step count, and a stop for either. */
  turn(source?: Source): void {
    this.#active.turn(this.#checked(source));
  }

  /** Begins a sub-agent's turn. It has its own streaks and steps, and shares the session's cost. */
  agent(id?: string): Session {
    const { link, subject } = this.#active.channel;
    return new Session(link, { ...subject, agentId: fit(id || newId()) }, "agent");
  }

  /** Goes before each model request. It rejects with Stopped when the run is over. */
  step(): Promise<Step> {
    return this.#active.step();
  }

  /** Records a provider's reply: an SDK's object, or JSON. For a stream, pass the chunk with the usage. */
  usage(reply: unknown, options: UsageOptions = {}): void {
    const spend = readReply(reply, options);
    if (spend.estimated) {
      this.#active.channel.link.warnOnce(
        "a reply holds no usage, so its cost is estimated; streams need stream_options.include_usage",
      );
    }
    this.spend(spend);
  }

  /** Like `usage`, for figures that you have yourself. */
  spend(spend: Spend): void {
    this.#active.spend(spendFields(spend));
  }

  /** Records what the model said in this step. It goes before the step's calls. */
  text(text: string | null | undefined): void {
    if (typeof text === "string" && text.trim()) {
      this.#active.say(text);
    }
  }

  /** Says that the agent has lost its context, so that reading things once more is work. */
  compaction(): void {
    this.#active.compact();
  }

  /** Records a provider's refusal, such as a 402, for alerts. */
  providerError(status: number, limitSource?: string): void {
    this.#active.channel.emit({ type: "provider_error", status: fit(status), limit_source: fit(limitSource) });
  }

  /** Returns a function that rejects with Blocked in place of running a refused call. */
  tool<Args extends unknown[], Output>(
    run: (...args: Args) => Output,
    options: ToolOptions<Args> = {},
  ): (...args: Args) => Promise<Awaited<Output>> {
    // Two anonymous functions must not pass for one tool.
    const name = options.name || run.name || `unnamed-${crc32(String(run))}`;
    const { loopKey } = options;
    return async (...args): Promise<Awaited<Output>> => {
      const input = args.length === 1 && args[0] != null ? args[0] : args;
      const key = typeof loopKey === "function" ? loopKey(...args) : loopKey;
      return await this.call(name, input, () => run(...args), { loopKey: key });
    };
  }

  /**
   * Runs a function as one call, or rejects with Blocked. What it returns is the output, and what it
   * throws is the error. The arguments may be the model's JSON text.
   */
  async call<Output>(
    tool: string,
    args: unknown,
    run: (call: Call) => Output,
    options: CallOptions = {},
  ): Promise<Awaited<Output>> {
    const guard = this.#active;
    const record = new CallRecord(guard.channel.newId(), tool, args, options);
    try {
      await guard.channel.catchUp();
      await guard.admit(guard.issue(record));
    } catch (refusal) {
      guard.finish(record, "blocked", "");
      throw refusal;
    }
    let failure: { error: unknown } | undefined;
    let output: Awaited<Output> | undefined;
    const fail = (error: unknown): void => {
      failure = { error };
    };
    try {
      output = await run({ fail });
      return output;
    } catch (error) {
      fail(error);
      throw error;
    } finally {
      guard.finish(record, failure ? "error" : "ok", failure ? failure.error : output);
    }
  }

  /** Says that the session is over. Its cost is kept. */
  end(): void {
    const { channel } = this.#active;
    if (!channel.subject.agentId) {
      channel.emit({ type: "session_end" });
    }
    channel.rest();
  }
}
