/** Ways to read a value of any size in a few milliseconds. They keep different values different, and no more. */

import { canonical } from "./canonical.js";
import { isRecord } from "./event.js";

const LARGE_BYTES = 256 << 10;
const BYTES_PER_VALUE = 16;

/** Returns a value's JSON, which is canonical unless the value is large, or undefined if it has none. */
export function jsonOf(value: unknown): string | undefined {
  try {
    return isLarge(value) ? JSON.stringify(value, plainOnly) : canonical(value);
  } catch {
    return undefined; // the value's own code runs here, and must not crash the agent
  }
}

/** Reads no more of the value than it takes to tell. */
function isLarge(value: unknown): boolean {
  let left = LARGE_BYTES;
  const unread = [value];
  while (unread.length > 0 && left >= 0) {
    const item = unread.pop();
    if (typeof item === "string" || item instanceof Uint8Array) {
      left -= item.length;
    } else if (isRecord(item)) {
      const members = Array.isArray(item) ? item : Object.values(item);
      left -= BYTES_PER_VALUE * members.length;
      for (let i = 0; left >= 0 && i < members.length; i++) {
        unread.push(members[i]);
      }
    }
  }
  return left < 0;
}

/** JSON.stringify would write a Map or a stream as {}, and spell out every byte of a buffer. */
function plainOnly(this: Record<string, unknown>, name: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) {
    return value;
  }
  const original = this[name];
  if (original instanceof Uint8Array) {
    return quickHash(new TextDecoder("latin1").decode(original));
  }
  const plain = Object.getPrototypeOf(value) === Object.prototype;
  return plain ? value : (canonical(value) ?? fail());
}

function fail(): never {
  throw new TypeError("no JSON form");
}

/** Returns 16 hex digits. It is FNV-1a twice over, which is many times faster here than SHA-256. */
export function quickHash(text: string): string {
  let low = 0x811c9dc5;
  let high = text.length;
  for (let i = 0; i < text.length; i++) {
    low = Math.imul(low ^ text.charCodeAt(i), 0x01000193);
    high = Math.imul(high ^ (low >>> 15), 0x85ebca6b);
  }
  return [low, high].map((word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
}
