/** Commands, and the errors by which a session obeys them. */

/** Why a command was given. A later release may add more. */
export type Reason =
  | "doom_loop"
  | "max_steps"
  | "max_cost"
  | "max_total_tokens"
  | "max_agents"
  | "budget_exhausted"
  | "operator"
  | "tool_paused"
  | (string & {});

/** A command as the processor wrote it, with the fields that a runtime acts on. */
export interface Command {
  readonly id: string;
  readonly action: "allow" | "observe" | "block" | "stop" | "resume" | "pause" | "unpause";
  readonly scope: "call" | "agent" | "session" | "key" | "tenant" | "tool";
  readonly reason?: Reason;
  readonly rule?: string;
  readonly message?: string;
  /** For people, as `message` is for the model. */
  readonly notice?: string;
  readonly advice?: string;
  readonly model?: string;
  readonly shadow?: boolean;
  readonly key_id?: string;
  readonly session_id?: string;
  readonly agent_id?: string;
  readonly turn_id?: string;
  readonly event_id?: string;
  readonly tool?: string;
  readonly streak?: number;
  readonly limit?: number;
  readonly total?: number;
  readonly allow_final_response?: boolean;
  readonly until?: string;
  /** Its place among all commands. */
  readonly offset: number;
}

/** Whether a command is for a whole key or tenant. */
export function forAccount(command: Command): boolean {
  return command.scope === "key" || command.scope === "tenant";
}

function messageOf(command: Command): string {
  return command.message ?? "This was refused, and retrying will not help. Report the problem and wrap up.";
}

abstract class Refusal extends Error {
  readonly command: Command;
  readonly reason: Reason;

  constructor(command: Command, message: string) {
    super(message);
    this.command = command;
    this.reason = command.reason ?? "other";
  }
}

/**
 * A tool call was not run. Give the message to the model as the tool's error, and go on.
 * If the command is a stop, the next step ends the run.
 */
export class Blocked extends Refusal {
  override readonly name = "Blocked";

  constructor(command: Command) {
    super(command, messageOf(command));
  }
}

/** The run is over, and `reason` says why. */
export class Stopped extends Refusal {
  override readonly name = "Stopped";
  /** What to show a person: why, at what cost, how to go on and where to look. */
  readonly notice: string;

  constructor(command: Command) {
    const notice = command.notice ?? messageOf(command);
    super(command, `stopped (${command.reason}): ${notice}`);
    this.notice = notice;
  }
}

/** A step or a call was refused because doomstop cannot be asked, and the client fails closed. */
export class Unavailable extends Error {
  override readonly name = "Unavailable";

  constructor(cause: string) {
    super(`doomstop is unavailable: ${cause}`);
  }
}
