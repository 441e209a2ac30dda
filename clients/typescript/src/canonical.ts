const MAX_DEPTH = 63; // an event may nest 64 levels, and is one itself

/**
 * Returns a value as RFC 8785 JSON, or undefined if it has no JSON form. Such a value equals no
 * other: JSON.stringify would write two different responses or streams as {}, and invent a loop.
 */
export function canonical(value: unknown): string | undefined {
  try {
    return write(value, MAX_DEPTH);
  } catch {
    return undefined; // the value's own code runs here, and must not crash the agent
  }
}

function write(value: unknown, depth: number): string {
  switch (typeof value) {
    case "undefined":
      return "null";
    case "string":
      return JSON.stringify(value.toWellFormed());
    case "number":
      return JSON.stringify(Number.isFinite(value) ? value : String(value));
    case "boolean":
    case "bigint":
      return String(value);
    case "object":
      return value === null ? "null" : writeObject(value, depth);
    default:
      throw new TypeError("no JSON form");
  }
}

function writeObject(value: object, depth: number): string {
  if (depth === 0) {
    throw new RangeError("too deep");
  }
  const nested = (item: unknown): string => write(item, depth - 1);
  if (value instanceof Uint8Array) {
    return nested(new TextDecoder("latin1").decode(value));
  }
  if (value instanceof Error) {
    return nested(String(value));
  }
  if ("toJSON" in value && typeof value.toJSON === "function") {
    return nested(value.toJSON());
  }
  if (Array.isArray(value)) {
    return `[${Array.from(value, nested).join(",")}]`;
  }
  if (value instanceof Set) {
    return `[${Array.from(value, nested).sort().join(",")}]`;
  }
  const members = membersOf(value, nested).filter(([, item]) => item !== undefined);
  members.sort(([a], [b]) => (a < b ? -1 : 1));
  return `{${members.map(([name, item]) => `${nested(name)}:${nested(item)}`).join(",")}}`;
}

function membersOf(value: object, spell: (key: unknown) => string): [string, unknown][] {
  if (value instanceof Map) {
    return Array.from(value, ([key, item]) => [typeof key === "string" ? key : spell(key), item]);
  }
  const members = Object.entries(value);
  const prototype = Object.getPrototypeOf(value);
  const plain = prototype === null || Object.getPrototypeOf(prototype) === null;
  if (members.length === 0 && !plain) {
    throw new TypeError("its state is hidden");
  }
  return members;
}
