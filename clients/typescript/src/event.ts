/** Events on their way out. schemas/event.schema.json has their fields. */

/** A field that is JSON already. */
export class Json {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

export type Fields = Record<string, unknown>;

export interface Event extends Fields {
  type: string;
  id: string;
  session_id: string;
  await?: boolean;
}

/** Returns an event as a line of JSON, without the fields that are empty. */
export function encode(event: Event): string {
  const members: string[] = [];
  for (const [name, value] of Object.entries(event)) {
    if (value !== undefined && value !== "" && value !== false) {
      members.push(`"${name}":${value instanceof Json ? value.text : JSON.stringify(value)}`);
    }
  }
  return `{${members.join(",")}}`;
}

/** A poll only fetches what is in force. It is not counted, and not sent again. */
export function isPoll(event: Event): boolean {
  return event.type === "ping" && !event.await;
}

export function newId(): string {
  return crypto.randomUUID();
}

export function isRecord(value: unknown): value is Fields {
  return typeof value === "object" && value !== null;
}

export function asRecord(value: unknown): Fields {
  return isRecord(value) ? value : {};
}

/** Returns undefined for what is not JSON. */
export function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}
