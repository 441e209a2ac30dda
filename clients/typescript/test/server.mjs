// A stand-in for the HTTP API.
import { once } from "node:events";
import { Client } from "doomstop";

/** Returns a client whose server keeps what it is sent, and answers with `server.commands`. */
export function connect(t, options = {}) {
  const server = { events: [], commands: [], warnings: [], answer: undefined };
  const fetch = async (_, request) => {
    const events = request.body.split("\n").map((line) => JSON.parse(line));
    const answer = await server.answer?.(events, request);
    if (answer) {
      return answer;
    }
    server.events.push(...events.filter((event) => event.type !== "ping"));
    return Response.json({ accepted: events.length, commands: server.commands });
  };
  const client = new Client({ fetch, warn: (text) => server.warnings.push(text), startTimeoutMs: 60_000, ...options });
  t.after(() => client.close(0));
  return { client, server };
}

export const down = () => new Response("", { status: 503 });
export const never = (_, { signal }) => once(signal, "abort").then(down);
