// The Vercel AI SDK with its adapter. The argument says how to run it. Each run prints a line of JSON.
import { appendFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, ToolLoopAgent, tool } from "ai";
import { Client, Stopped } from "doomstop";
import { guard } from "doomstop/ai";
import { z } from "zod";

function fail() {
  appendFileSync("runs.txt", "ran\n");
  throw new Error("invoice service: timeout");
}

async function* failSlowly() {
  yield "connecting";
  fail();
}

const [way, prompt] = process.argv.slice(2);
const execute = way === "stream" ? failSlowly : fail;
const settings = {
  model: openai("gpt-5.4"),
  tools: { fetch_invoice: tool({ inputSchema: z.object({ id: z.string() }), execute }) },
  stopWhen: stepCountIs(20),
};
const options = { client: new Client({ awaitTimeoutMs: 30_000, startTimeoutMs: 30_000 }), provider: openai };

async function report(run) {
  try {
    const result = await run();
    console.log(JSON.stringify({ text: await result.text, reason: (await result.providerMetadata)?.doomstop?.reason }));
  } catch (error) {
    if (!(error instanceof Stopped)) throw error;
    console.log(JSON.stringify({ thrown: error.reason }));
  }
}

async function stream() {
  const result = guard(streamText, options)({ ...settings, prompt, onError() {} });
  for await (const part of result.fullStream) {
    if (part.type === "error") throw part.error;
  }
  return result;
}

if (way === "agent") {
  const agent = guard(new ToolLoopAgent(settings), options);
  await Promise.all([report(() => agent.generate({ prompt })), report(() => agent.stream({ prompt }))]);
} else if (way === "text") {
  await report(() => guard(streamText, options)({ ...settings, prompt }));
} else {
  await report(way === "stream" ? stream : () => guard(generateText, options)({ ...settings, prompt }));
}
process.exit(); // as abruptly as a serverless function is frozen
