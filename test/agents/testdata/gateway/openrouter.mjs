// OpenRouter's agent SDK, with no doomstop code.
import { appendFileSync } from "node:fs";
import { OpenRouter, tool } from "@openrouter/agent";
import { z } from "zod";

const fetchInvoice = tool({
  name: "fetch_invoice",
  inputSchema: z.object({ id: z.string() }),
  execute() {
    appendFileSync("runs.txt", "ran\n");
    throw new Error("invoice service: timeout");
  },
});

const client = new OpenRouter({ serverURL: process.env.OPENAI_BASE_URL, apiKey: process.env.OPENAI_API_KEY });
console.log(await client.callModel({ model: "openai/gpt-5.4", input: process.argv[2], tools: [fetchInvoice] }).getText());
