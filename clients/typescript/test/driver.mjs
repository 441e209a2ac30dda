// Turns the lines of the clients' contract into calls. clients/testdata/README.md defines them.
import { createInterface } from "node:readline";
import { Blocked, Client, Stopped, Unavailable } from "doomstop";

class ToolError extends Error {}

let client;
const sessions = new Map();

const actions = {
  async open(line) {
    await client?.close();
    client = new Client({
      url: line.url,
      tenant: line.tenant,
      keyId: line.key_id,
      awaitTimeoutMs: line.await_timeout_ms,
      startTimeoutMs: line.start_timeout_ms,
      alwaysAwait: line.always_await,
      failClosed: line.fail_closed,
      sendOutputs: line.send_outputs,
      sendText: line.send_text,
      buffer: line.buffer,
      bufferBytes: line.buffer_bytes,
    });
  },
  session(line) {
    sessions.set(line.as ?? "", client.session(line.id, { source: line.source }));
  },
  agent(line, session) {
    sessions.set(line.as ?? "", session.agent(line.id));
  },
  turn: (line, session) => session.turn(line.source),
  step: (_, session) => session.step(),
  usage: (line, session) => session.usage(line.reply),
  text: (line, session) => session.text(line.text),
  compaction: (_, session) => session.compaction(),
  end: (_, session) => session.end(),
  async call(line, session) {
    const tool = () => {
      if (line.error) {
        throw new ToolError(line.error);
      }
      return line.output;
    };
    await session.call(line.tool, line.arguments, tool, { loopKey: line.loop_key });
    return { ran: true };
  },
  state: (_, session) => ({
    stopped: session.stopped?.reason,
    notice: session.stopped?.notice,
    observed: session.observed,
  }),
  stats: () => client.stats,
  async flush() {
    await client.flush(60_000);
  },
};

async function answer(line) {
  try {
    return (await actions[line.do](line, sessions.get(line.on ?? ""))) ?? {};
  } catch (error) {
    if (error instanceof ToolError) {
      return { ran: true };
    }
    if (error instanceof Blocked || error instanceof Stopped || error instanceof Unavailable) {
      return { refused: error.name.toLowerCase(), reason: error.reason, message: error.command?.message };
    }
    throw error;
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line))));
}
await client?.close(0);
