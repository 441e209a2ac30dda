/** Sums usage events, for an outage that outlasts the buffer. It knows no provider's names. */

import { fit } from "./bytes.js";
import { type Event, isRecord, newId } from "./event.js";

// Prices change on the half hour, and with a request's size at multiples of this many tokens.
const PERIOD_MS = 1_800_000;
const SIZE_STEP = 4000;
// This keeps a sum within the processor's limits for one event.
const MAX_REQUESTS = 500;

/** Returns an event as charged to whoever will own its sum. */
export type Payer = (event: Event) => Event;

export const bySession: Payer = (event) => event;

/** The processor counts such usage toward a key, and toward no run. */
export const byKey: Payer = (event) => ({
  ...event,
  session_id: fit(`doomstop:unattached:${event.key_id || "default"}`),
  agent_id: "",
});

/**
 * Returns, for each usage event, what takes its place: itself, a sum, or nothing. Only events that
 * cost together what they cost apart are summed.
 */
export function mergeUsage(events: Event[], payer: Payer): (Event | undefined)[] {
  const responseOf = (event: Event): string => `${event.session_id} ${event.response_id || event.id}`;
  // A stream's counts are cumulative, so only a response's latest record counts.
  const latest = new Map(events.map((event) => [responseOf(event), event]));
  const merged: (Event | undefined)[] = [];
  const places = new Map<string, number>();
  for (const [place, event] of events.entries()) {
    merged.push(undefined);
    if (latest.get(responseOf(event)) !== event) {
      continue;
    }
    const part = { ...payer(event), ...NOT_BILLED, requests: requestsOf(event) };
    const kind = kindOf(part);
    const at = places.get(kind) ?? place;
    const earlier = merged[at];
    if (!earlier || requestsOf(earlier) + part.requests > MAX_REQUESTS) {
      places.set(kind, place);
      merged[place] = event;
      continue;
    }
    const total = add({ ...earlier, requests: requestsOf(earlier) }, part) as Event;
    merged[at] = { ...total, ...NOT_BILLED, id: newId(), time: earlier.time, step: earlier.step };
  }
  return merged;
}

const NOT_BILLED = { id: "", response_id: "", turn_id: "", await: false };

function requestsOf(event: Event): number {
  return Number(event.requests ?? 1);
}

/** Returns what two events must share to be summed: all but their figures, their period and their size. */
function kindOf({ time, step: _, requests, ...billed }: Event): string {
  let largest = 0;
  const shape = JSON.stringify(billed, (_name, value) => {
    if (typeof value !== "number") {
      return value;
    }
    largest = Math.max(largest, value);
    return 0;
  });
  return `${Math.floor(Number(time) / PERIOD_MS)} ${Math.ceil(largest / Number(requests) / SIZE_STEP)} ${shape}`;
}

/** Adds the numbers of two values of one shape. All else is the second's. */
function add(a: unknown, b: unknown): unknown {
  if (typeof a === "number" && typeof b === "number") {
    return a + b;
  }
  if (!isRecord(a) || !isRecord(b)) {
    return b;
  }
  const members = Object.entries(b).map(([name, value]) => [name, add(a[name], value)]);
  return Array.isArray(b) ? members.map(([, value]) => value) : Object.fromEntries(members);
}
