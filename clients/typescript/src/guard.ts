/** One agent's state: what to report, when to ask, and what to refuse. */

import { utf8 } from "./bytes.js";
import { type CallRecord, type Details, describeOutput, type Status } from "./call.js";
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
  /** The action and the cause of each notice that has been logged. */
  told?: string[];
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
  #labelPrefix = "";
  // A turn that has been asked for, and is reported once something happens in it.
  #heldTurn: Source | undefined;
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

  /** Begins a turn at the next `releaseTurn` or flush. Until then an adapter may find that the run only resumes one. */
  holdTurn(source: Source): void {
    this.#heldTurn = source;
    this.channel.link.hold(() => this.releaseTurn());
  }

  releaseTurn(): void {
    const source = this.#heldTurn;
    this.#heldTurn = undefined;
    if (source) {
      this.turn(source);
    }
  }

  /**
   * Goes on with a turn that was paused, maybe in another process. Its steps get labels that the turn
   * cannot have used. The ping's answer comes once the processor has judged all that went before the pause.
   */
  resume(): void {
    this.#heldTurn = undefined;
    this.#labelPrefix = `${newId().slice(0, 8)}.`;
    this.#progress.working = true;
    this.turnUsed = true;
    this.channel.distrust();
    this.#pending = this.channel.emit({ type: "ping" }, true);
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
    this.#labelPrefix = "";
    this.channel.distrust();
    this.#report({ type: "turn", source });
  }

  /** Sends an event. If it asks, the next step waits for the answer. */
  #report(fields: Fields & { type: string }, racing = false): void {
    this.#pending = this.channel.emit(fields, this.#asking(racing)) ?? this.#pending;
  }

  /** Waits for the latest question that nobody has waited for, and returns the stop to obey. */
  async settle(): Promise<Command | undefined> {
    const pending = this.#pending;
    try {
      return (await this.#verdict(pending)).stop;
    } finally {
      this.#forget(pending);
    }
  }

  #forget(question: Answer | undefined): void {
    if (this.#pending === question) {
      this.#pending = undefined;
    }
  }

  async step(): Promise<Step> {
    this.turnUsed = true;
    const stop = await this.settle();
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
    this.chargeStep(figures);
  }

  /** Charges a model call to the step at hand, which may have several. */
  chargeStep(figures: Fields): void {
    this.#report({ ...figures, type: "usage", step: this.#label });
  }

  say(text: string): void {
    if (!this.#stepped) {
      this.#nextStep();
    }
    const digest = textDigest(text);
    const whole = this.#settings.sendText && utf8(text).length <= MAX_VALUE_BYTES;
    const words = whole ? { text: text.toWellFormed() } : { text_digest: digest };
    this.#report({ type: "text", step: this.#label, ...words }, this.#progress.repeats.say(digest));
  }

  compact(): void {
    this.#progress.repeats.forgetOutputs();
    this.#report({ type: "compaction" });
  }

  /** Reports a call. This never waits; `admit` does. */
  issue(call: CallRecord): Answer | undefined {
    if (!this.#stepped) {
      this.#nextStep();
    }
    const racing = this.#progress.repeats.issue(call, this.#step);
    const event = { ...call.fields, type: "tool_call", call_id: call.id, step: this.#label, tool: call.tool };
    const question = this.channel.emit(event, this.#asking(racing || this.channel.mayBePaused(call.tool)));
    this.#pending = question ?? this.#pending;
    return question;
  }

  /** Throws if a call that was issued may not run. */
  async admit(question: Answer | undefined): Promise<void> {
    this.#forget(question);
    const { answer, stop } = await this.#verdict(question);
    if (stop) {
      this.#progress.stopped = stop;
      throw new Blocked(stop);
    }
    if (answer?.action === "block" && !answer.shadow) {
      throw new Blocked(answer);
    }
  }

  finish(call: CallRecord, status: Status, output: unknown, details?: Details): void {
    const { fields, hash } = describeOutput(output, this.#settings.sendOutputs, details);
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

  get #label(): number | string {
    return this.#labelPrefix ? `${this.#labelPrefix}${this.#step}` : this.#step;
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
    const { stop, warning } = this.channel.standing;
    this.#tell(stop ?? warning);
    return { answer, stop };
  }

  /** Logs each notice once a turn, since a stopped run can end as if it had finished. */
  #tell(command: Command | undefined): void {
    if (!command?.notice) {
      return;
    }
    const subject = `${command.action} ${command.rule ?? command.reason}`;
    const told = this.#progress.told ?? [];
    if (!told.includes(subject)) {
      this.#progress.told = [...told, subject];
      this.#settings.warn(command.notice.replace(/^doomstop /, "")); // which says whose warning it is
    }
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
