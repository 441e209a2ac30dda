// Only compiled, never run: what is guarded must keep its types.
import { openai } from "@ai-sdk/openai";
import { generateText, Output, streamText, ToolLoopAgent, tool } from "ai";
import { Client } from "doomstop";
import { guard } from "doomstop/ai";
import { z } from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

const model = openai("gpt-5.4");
const tools = { count: tool({ inputSchema: z.object({ id: z.string() }), execute: async ({ id }) => id.length }) };
const session = new Client().session();

const generated = await guard(generateText, { session, provider: openai })({
  model,
  tools,
  prompt: "Count.",
  output: Output.object({ schema: z.object({ total: z.number() }) }),
  prepareStep: ({ stepNumber }) => (stepNumber > 0 ? { activeTools: ["count"] } : {}),
});
true satisfies Same<typeof generated.output.total, number>;

guard(streamText)({ model, tools, prompt: "Count.", onChunk: ({ chunk }) => console.log(chunk.type) });

const agent = guard(new ToolLoopAgent({ model, tools }), { loopKeys: { count: ({ id }) => id } });
const [result] = (await agent.generate({ prompt: "Count." })).staticToolResults;
true satisfies Same<typeof result.output, number>;

const repeat = session.tool((text: string, times: number) => text.repeat(times), { loopKey: (text) => text.trim() });
true satisfies Same<typeof repeat, (text: string, times: number) => Promise<string>>;
