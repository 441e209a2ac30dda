// OpenRouter's agent SDK with its adapter. The argument says how to run it. It prints a line of JSON.
import { appendFileSync } from "node:fs";
import { OpenRouter, tool } from "@openrouter/agent";
import { Client, Stopped } from "doomstop";
import { guard } from "doomstop/openrouter";
import { z } from "zod";

function fail() {
  appendFileSync("runs.txt", "ran\n");
  throw new Error("invoice service: timeout");
}

async function* failSlowly() {
  yield { status: "connecting" };
  fail();
}

const [way, input] = process.argv.slice(2);
const yielding = { eventSchema: z.object({ status: z.string() }), outputSchema: z.string(), execute: failSlowly };
const fetchInvoice = tool({
  name: "fetch_invoice",
  inputSchema: z.object({ id: z.string() }),
  ...(way === "stream" ? yielding : { execute: fail }),
});

const openrouter = new OpenRouter({ serverURL: process.env.OPENAI_BASE_URL, apiKey: process.env.OPENAI_API_KEY });
const client = new Client({ awaitTimeoutMs: 30_000, startTimeoutMs: 30_000 });
const result = guard(openrouter, { client }).callModel({ model: "openai/gpt-5.4", input, tools: [fetchInvoice] });
try {
  let text = "";
  if (way === "stream") {
    for await (const delta of result.getTextStream()) text += delta;
  } else {
    text = await result.getText();
  }
  console.log(JSON.stringify({ text, reason: (await result.getResponse()).metadata?.doomstop_reason }));
} catch (error) {
  if (!(error instanceof Stopped)) throw error;
  console.log(JSON.stringify({ thrown: error.reason }));
}
process.exit(); // as abruptly as a serverless function is frozen
