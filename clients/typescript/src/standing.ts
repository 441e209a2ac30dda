import { type Command, forAccount } from "./commands.js";

/** Who reports events and obeys commands. */
export interface Subject {
  readonly sessionId: string;
  readonly keyId: string;
  readonly agentId: string;
  /**
   * Shared by a session's agents in this process. Its id changes with each fresh turn. It is empty
   * if the turn began elsewhere, and then all turns' commands apply.
   */
  readonly turn: { id: string };
}

export interface Advice {
  advice?: string;
  model?: string;
}

const WIDEST_FIRST = ["tenant", "key", "session", "agent"];

/** What is in force for one agent. Each reply tells all of it, so a stop that a reply lacks is over. */
export class Standing {
  /** The id of a stop that the server still repeats, though the processor has said that it is over. */
  lapsed = "";

  readonly #subject: Subject;
  readonly #idPrefix: string;
  #commands: Command[] = [];
  #observedTurn: string | undefined;
  #advisedUpTo = -1;

  /** @param idPrefix Begins the id of each event that this agent sends. */
  constructor(subject: Subject, idPrefix: string) {
    this.#idPrefix = idPrefix;
    this.#subject = subject;
  }

  update(commands: Command[]): void {
    this.#commands = commands.filter((command) => !command.shadow);
    if (this.#commands.some((command) => command.action === "observe" && this.#ofThisTurn(command))) {
      this.#observedTurn = this.#subject.turn.id;
    }
  }

  /** Whether this turn has been told to ask before it acts. */
  get observed(): boolean {
    return this.#observedTurn === this.#subject.turn.id;
  }

  /** Whether some calls of a tool are paused. */
  pauses(tool: string): boolean {
    return this.#commands.some((command) => command.action === "pause" && command.tool === tool);
  }

  /** The stop to obey: one that allows no final response, or else the widest. */
  get stop(): Command | undefined {
    const stops = this.#commands.filter((command) => command.action === "stop" && this.#binds(command));
    stops.sort((a, b) => WIDEST_FIRST.indexOf(a.scope) - WIDEST_FIRST.indexOf(b.scope));
    return stops.find((stop) => !stop.allow_final_response) ?? stops[0];
  }

  /** This turn's warning that a cap on cost is near. */
  get warning(): Command | undefined {
    return this.#commands.find(
      (command) => command.action === "observe" && command.notice && this.#ofThisTurn(command),
    );
  }

  /** Returns the advice that this agent's own events have drawn, each only once. */
  takeAdvice(): Advice {
    const fresh = this.#commands.filter(
      (command) =>
        command.action === "observe" &&
        command.offset > this.#advisedUpTo &&
        command.event_id?.startsWith(this.#idPrefix) &&
        this.#ofThisTurn(command) &&
        (command.advice || command.model),
    );
    this.#advisedUpTo = Math.max(this.#advisedUpTo, ...fresh.map((command) => command.offset));
    const advice = [...new Set(fresh.flatMap((command) => command.advice || []))].join("\n\n");
    const model = fresh.findLast((command) => command.model)?.model;
    return { ...(advice && { advice }), ...(model && { model }) };
  }

  #binds(stop: Command): boolean {
    if (stop.id === this.lapsed || (stop.until && Date.parse(stop.until) <= Date.now())) {
      return false;
    }
    if (forAccount(stop)) {
      return stop.scope === "tenant" || stop.key_id === (this.#subject.keyId || "default");
    }
    const endsWithTurn = stop.reason === "doom_loop" || stop.reason === "max_steps";
    return (stop.scope === "session" || this.#ofThisAgent(stop)) && (!endsWithTurn || this.#ofThisTurn(stop));
  }

  #ofThisAgent(command: Command): boolean {
    return (command.agent_id ?? "") === this.#subject.agentId;
  }

  #ofThisTurn(command: Command): boolean {
    const { id } = this.#subject.turn;
    return id === "" || command.turn_id === id;
  }
}
