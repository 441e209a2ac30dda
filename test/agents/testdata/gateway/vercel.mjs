// The Vercel AI SDK, with no doomstop code. With the argument "stream" it streams.
import { appendFileSync } from "node:fs";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const fetch_invoice = tool({
  inputSchema: z.object({ id: z.string() }),
  execute() {
    appendFileSync("runs.txt", "ran\n");
    throw new Error("invoice service: timeout");
  },
});

const [mode, prompt] = process.argv.slice(2);
const run = mode === "stream" ? streamText : generateText;
const result = await run({ model: openai("gpt-5.4"), tools: { fetch_invoice }, stopWhen: stepCountIs(20), prompt });
console.log(await result.text);
