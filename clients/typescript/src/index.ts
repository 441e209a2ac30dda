/** A client for doomstop, a circuit breaker for fleets of AI agents. It needs only web-standard APIs. */

export type { Call, CallOptions, ToolOptions } from "./call.js";
export { Client, type SessionOptions } from "./client.js";
export { Blocked, type Command, type Reason, Stopped, Unavailable } from "./commands.js";
export type { Source, Step } from "./guard.js";
export type { Stats } from "./link.js";
export type { Session } from "./session.js";
export type { ClientOptions } from "./settings.js";
export type { Spend, UsageOptions } from "./usage.js";
