/** One agent's state: what to report, when to ask, and what to refuse. */

import { utf8 } from "./bytes.js";
import { type CallRecord, describeOutput, type Status } from "./call.js";
import { type Answer, Channel } from "./channel.js";
import { Blocked, type Command, forAccount, Stopped, Unavailable } from "./commands.js";
import { MAX_VALUE_BYTES, textDigest } from "./conceal.js";
import { type Fields, newId } from "./event.js";
import type { Link } from "./link.js";
import { Repeats } from "./repeats.js";
import type { Settings } from "./settings.js";
import type { Subject } from "./standing.js";

/** Who began a turn. */
export type Source = "human" | "schedule" | "agent" | "retry";

/** Leave for one model request. */
export interface Step {
  readonly number: number;
  /** Make the request with tools off. It is the run's last. */
  readonly final: boolean;
  /** A message to add to the history before the request. */
  readonly advice?: string;
  /** The model to use for this one request. */
  readonly model?: string;
}

/** What a fresh turn clears. */
interface Progress {
  readonly repeats: Repeats;
  /** The agent has taken a step, and so has something to wrap up. */
  working: boolean;
  wrappedUp: boolean;
  stopped?: Command | undefined;
  /** The check of a stop from an earlier turn. */
  check?: { stopId: string; done: Promise<void> };
}

export class Guard {
  readonly channel: Channel;
  /** Whether a step has been asked for since the last turn began. */
  turnUsed = false;

  readonly #settings: Settings;
  #progress: Progress;
  #step = 0;
  // Steps or usage mark the steps. Until one does, each call is a step.
  #stepped = false;
  // A step has begun, and has no usage yet.
  #open = false;
  #responseId: unknown = "";
  // The latest question that nobody has waited for.
  #pending: Answer | undefined;

  constructor(link: Link, subject: Subject) {
    this.channel = new Channel(link, subject);
    this.#settings = link.settings;
    this.#progress = this.#noProgress();
  }

  get stopped(): Command | undefined {
    return this.#progress.stopped;
  }

  turn(source: Source): void {
    const { subject, standing } = this.channel;
    if (source === "human" || source === "schedule") {
      this.#progress = this.#noProgress();
      standing.lapsed = "";
      if (!subject.agentId) {
        subject.turn.id = newId();
      }
    }
    this.turnUsed = false;
    this.channel.distrust();
    this.#report({ type: "turn", source });
  }

  /** Sends an event. If it asks, the next step waits for the answer. */
  #report(fields: Fields & { type: string }, racing = false): void {
    this.#pending = this.channel.emit(fields, this.#asking(racing)) ?? this.#pending;
  }

  async step(): Promise<Step> {
    const pending = this.#pending;
    this.#pending = undefined;
    this.turnUsed = true;
    const { stop } = await this.#verdict(pending);
    const progress = this.#progress;
    progress.stopped = stop;
    if (stop && !(stop.allow_final_response && progress.working && !progress.wrappedUp)) {
      throw new Stopped(stop);
    }
    this.#nextStep();
    this.#stepped = true;
    this.#open = true;
    progress.wrappedUp = stop !== undefined;
    return { number: this.#step, final: stop !== undefined, ...(!stop && this.channel.standing.takeAdvice()) };
  }

  spend(figures: Fields): void {
    const sameResponse = figures.response_id && figures.response_id === this.#responseId;
    if (!this.#open && !sameResponse) {
      this.#nextStep();
    }
    this.#stepped = true;
    this.#open = false;
    this.#responseId = figures.response_id;
    this.#report({ ...figures, type: "usage", step: this.#step });
  }

  say(text: string): void {
    if (!this.#stepped) {
      this.#nextStep();
    }
    const digest = textDigest(text);
    const whole = this.#settings.sendText && utf8(text).length <= MAX_VALUE_BYTES;
    const words = whole ? { text: text.toWellFormed() } : { text_digest: digest };
    this.#report({ type: "text", step: this.#step, ...words }, this.#progress.repeats.say(digest));
  }

  compact(): void {
    this.#progress.repeats.forgetOutputs();
    this.#report({ type: "compaction" });
  }

  /** Reports a call, and throws if it may not run. */
  async issue(call: CallRecord): Promise<void> {
    if (!this.#stepped) {
      this.#nextStep();
    }
    const racing = this.#progress.repeats.issue(call, this.#step);
    const event = {
      ...call.fields,
      type: "tool_call",
      id: call.id,
      call_id: call.id,
      step: this.#step,
      tool: call.tool,
    };
    await this.channel.catchUp();
    const question = this.channel.emit(event, this.#asking(racing));
    if (question) {
      this.#pending = undefined;
    }
    const { answer, stop } = await this.#verdict(question);
    if (stop) {
      this.#progress.stopped = stop;
      throw new Blocked(stop);
    }
    if (answer?.action === "block" && !answer.shadow) {
      throw new Blocked(answer);
    }
  }

  finish(call: CallRecord, status: Status, output: unknown): void {
    const { fields, hash } = describeOutput(output, this.#settings.sendOutputs);
    const racing = this.#progress.repeats.finish(call, status, hash);
    const event = { ...fields, type: "tool_result", call_id: call.id, status };
    if (status === "blocked") {
      this.channel.emit(event);
    } else {
      this.#report(event, racing);
    }
  }

  #noProgress(): Progress {
    // An observe that is due may still be on its way for a few round trips.
    return { repeats: new Repeats(4 * this.#settings.awaitTimeoutMs), working: false, wrappedUp: false };
  }

  #nextStep(): void {
    this.#step++;
    this.#progress.working = true;
    this.#responseId = "";
  }

  #asking(racing: boolean): boolean {
    const { standing } = this.channel;
    return (racing || this.#settings.alwaysAwait || standing.observed) && !standing.stop;
  }

  /** Waits for the answer to a question, if there is one, and returns it with the stop to obey. */
  async #verdict(question: Answer | undefined): Promise<{ answer: Command | undefined; stop: Command | undefined }> {
    if (!question && this.channel.standing.stop) {
      this.channel.distrust(); // it may have been lifted since
    }
    await this.channel.catchUp();
    const answer = question && (await this.channel.wait(question));
    await this.#checkOldStop();
    if (this.#settings.failClosed && !this.channel.standing.stop) {
      if (question && !answer) {
        throw new Unavailable(`no answer within ${this.#settings.awaitTimeoutMs} ms`);
      }
      await this.channel.demandContact();
    }
    return { answer, stop: this.channel.standing.stop };
  }

  /** A stop from an earlier turn is over if its cap is per turn or the session has expired. Ask once. */
  async #checkOldStop(): Promise<void> {
    const { standing, subject } = this.channel;
    const stop = standing.stop;
    if (!stop || forAccount(stop) || (subject.turn.id && stop.turn_id === subject.turn.id)) {
      return;
    }
    const check = async (): Promise<void> => {
      const question = this.channel.emit({ type: "ping" }, true);
      const answer = question && (await this.channel.wait(question));
      if (answer && answer.action !== "stop") {
        standing.lapsed = stop.id;
      }
    };
    if (this.#progress.check?.stopId !== stop.id) {
      this.#progress.check = { stopId: stop.id, done: check() };
    }
    await this.#progress.check.done;
  }
}
