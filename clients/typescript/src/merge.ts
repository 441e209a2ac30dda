/**
 * Sums usage events, for an outage that outlasts the buffer. The processor prices a sum at the time
 * of its first call and the mean length of its prompts, so only calls that are alike in both are summed.
 */

import { fit } from "./bytes.js";
import { asRecord, type Event, isRecord, newId } from "./event.js";

// These keep a sum within the processor's limits for one event.
const MAX_REQUESTS = 500;
const MAX_DOLLARS = 50_000;
// The names, in lower case and without underscores, of what may make up a prompt.
const PROMPT = /^(total|tooluse)?(input|prompt|request)(tokens?(count|total)?|evalcount)?$/;
const CACHE_APART = /^cache(read|write|creation)(inputtokens?(count)?)?$/;

/** One way to sum. */
export interface Merge {
  /** Returns an event as charged to whoever will own its sum. */
  payer(event: Event): Event;
  /** How far calls may differ in time, and in the length of their prompts. */
  periodMs: number;
  tokens: number;
}

/** The processor counts such usage toward a key, and toward no run. */
function byKey(event: Event): Event {
  return { ...event, session_id: fit(`doomstop:unattached:${event.key_id || "default"}`), agent_id: "" };
}

/**
 * Each way frees more room than the one before. The first two are right for any price list. The last
 * is right for one whose prices change only on the half hour, and at or just below multiples of 1,000
 * or 1,024 tokens, as the built-in list's do.
 */
export const MERGES: readonly Merge[] = [
  { payer: (event) => event, periodMs: 60_000, tokens: 1 },
  { payer: byKey, periodMs: 60_000, tokens: 1 },
  { payer: byKey, periodMs: 1_800_000, tokens: 1000 },
];

/**
 * Returns, for each usage event, what takes its place: itself, a sum, or nothing. Only events that
 * cost together what they cost apart are summed.
 */
export function mergeUsage(events: Event[], merge: Merge): (Event | undefined)[] {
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
    const part = { ...merge.payer(event), ...NOT_BILLED, requests: requestsOf(event) };
    const kind = kindOf(part, merge);
    const at = places.get(kind) ?? place;
    const earlier = merged[at];
    if (!earlier || !withinLimits(earlier, part)) {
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
  return Math.max(1, Number(event.requests ?? asRecord(event.usage).requests) || 1);
}

function withinLimits(a: Event, b: Event): boolean {
  const dollars = sum(named([...figures(a), ...figures(b)], /cost(usd)?$/));
  return requestsOf(a) + requestsOf(b) <= MAX_REQUESTS && dollars <= MAX_DOLLARS;
}

/** Returns what two events must share to be summed: all but their figures, their period and their size. */
function kindOf({ time, step: _, requests, ...billed }: Event, { periodMs, tokens }: Merge): string {
  let largest = 0;
  const shape = JSON.stringify(billed, (_name, value) => {
    if (typeof value !== "number") {
      return value;
    }
    largest = Math.max(largest, value);
    return Math.sign(value); // a count of 0 may change how the others are read
  });
  const sizes = promptSizes(billed);
  const means = (sizes.length > 0 ? sizes : [largest]).map((size) => size / Number(requests));
  const steps = means.flatMap((mean) => [mean / tokens, mean / 1024]);
  // Rounding both ways gives a multiple a class of its own: some rates begin at it, and some after it.
  return `${Math.floor(Number(time) / periodMs)} ${steps.map(Math.floor)} ${steps.map(Math.ceil)} ${shape}`;
}

/** Returns each length that the processor may take a prompt to have, for every object in a value. */
function promptSizes(value: unknown): number[] {
  const own = figures(value);
  const stated = named(own, PROMPT);
  const withCache = sum(stated) + sum(named(own, CACHE_APART));
  const sizes = stated.length > 0 ? [Math.max(...stated), sum(stated), withCache] : [];
  return [...sizes, ...Object.values(asRecord(value)).filter(isRecord).flatMap(promptSizes)];
}

type Figure = [name: string, count: number];

/** Returns an object's numbers, and those of the objects right in it, under plain names. */
function figures(value: unknown): Figure[] {
  const found: Figure[] = [];
  for (const [name, item] of Object.entries(asRecord(value))) {
    for (const [inner, count] of Object.entries(isRecord(item) ? item : { "": item })) {
      if (typeof count === "number") {
        found.push([(name + inner).toLowerCase().replaceAll("_", ""), count]);
      }
    }
  }
  return found;
}

function named(all: Figure[], pattern: RegExp): number[] {
  return all.filter(([name]) => pattern.test(name)).map(([, count]) => count);
}

function sum(counts: number[]): number {
  return counts.reduce((total, count) => total + count, 0);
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
