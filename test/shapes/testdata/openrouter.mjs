import { OpenRouter, stepCountIs, tool } from "@openrouter/agent";
import { guard } from "doomstop/openrouter";
import { z } from "zod";
import { MAX_RESUMES, main, PROMPT, STALL } from "./jobs.mjs";

function call(job, work, request, options) {
  const bare = new OpenRouter({ serverURL: `${job.url}/v1`, apiKey: "dummy" });
  const openrouter = job.client ? guard(bare, { client: job.client, loopKeys: job.loopKeys }) : bare;
  const tools = [tool({ name: "work", inputSchema: z.object({ n: z.number() }), execute: job.work, ...work })];
  return openrouter.callModel({ model: "openai/gpt-4.1", tools, stopWhen: stepCountIs(100), ...request }, options);
}

async function report(job, result) {
  job.got(await result.getText(), (await result.getResponse()).metadata?.doomstop_reason);
}

const run = (job, work) => report(job, call(job, work, { input: PROMPT }));
const plain = (job) => run(job);

await main({
  plain,
  loop_key: plain,
  invalid_arguments: plain,

  async approval(job) {
    let saved = null;
    const state = { load: async () => saved, save: async (next) => void (saved = next) };
    let request = { input: PROMPT };
    for (let i = 0; i < MAX_RESUMES; i++) {
      const result = call(job, { requireApproval: true }, { ...request, state });
      await result.getResponse();
      const pending = await result.getPendingToolCalls();
      if (pending.length === 0) return report(job, result);
      request = { input: [], approveToolCalls: pending.map(({ id }) => id) };
    }
  },

  new_image(job) {
    const toModelOutput = () => ({ type: "content", value: [{ type: "input_text", text: `screen ${job.look()}` }] });
    return run(job, { execute: () => "captured", toModelOutput });
  },
  new_date: (job) => run(job, { execute: job.date }),

  async cancelled(job) {
    await job.cancel((signal) => call(job, {}, { input: STALL }, { signal }).getText());
    await plain(job);
  },
});
