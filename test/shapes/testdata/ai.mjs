import { createRequire } from "node:module";
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { guard } from "doomstop/ai";
import { z } from "zod";
import { MAX_RESUMES, main, PROMPT, SIDE, STALL, TALK } from "./jobs.mjs";

const guarded = (job, target, options) =>
  job.client ? guard(target, { client: job.client, loopKeys: job.loopKeys, ...options }) : target;
const chat = (job, options) => ({ session: job.client && job.client.session("chat", options) });

function settings(job, work = { execute: job.work }) {
  return {
    model: createOpenAI({ baseURL: `${job.url}/v1` }).chat("gpt-4.1"),
    tools: { work: ai.tool({ inputSchema: z.object({ n: z.number() }), ...work }) },
    stopWhen: ai.stepCountIs(100),
  };
}

const generate = (job, more, options) => guarded(job, ai.generateText, options)({ ...settings(job), ...more });
const report = (job, result) => job.got(result.text, result.providerMetadata?.doomstop?.reason);

async function run(job, work, options, prompt = PROMPT) {
  report(job, await generate(job, { ...settings(job, work), prompt }, options));
}

const plain = (job) => run(job);

async function resuming(job, work, answer, options) {
  const messages = [{ role: "user", content: PROMPT }];
  for (let i = 0; i < MAX_RESUMES; i++) {
    const result = await generate(job, { ...settings(job, work), messages }, options());
    if (result.finalStep?.toolCalls.length === 0 || result.toolCalls.length === 0) return report(job, result);
    messages.push(...(result.responseMessages ?? result.response.messages));
    messages.push({ role: "tool", content: [answer(result.steps.at(-1))] });
  }
}

function approve(step) {
  const { approvalId } = step.content.find((part) => part.type === "tool-approval-request");
  return { type: "tool-approval-response", approvalId, approved: true };
}

const output = ai.Output.object({ schema: z.object({ total: z.number() }) });

await main({
  plain,
  loop_key: plain,
  invalid_arguments: plain,

  async workers(job) {
    const { session } = chat(job);
    const worker = (prompt) => run(job, undefined, { session: session && session.agent() }, prompt);
    const execute = async () => (await Promise.all([PROMPT, SIDE].map(worker))).length;
    const tools = { delegate: ai.tool({ inputSchema: z.object({}), execute }) };
    report(job, await generate(job, { tools, prompt: PROMPT }, { session }));
  },

  approval: (job) => resuming(job, { execute: job.work, needsApproval: true }, approve, () => ({})),
  approval_as_retry: (job) =>
    resuming(job, { execute: job.work, needsApproval: true }, approve, () => chat(job, { source: "retry" })),

  client_side_tool(job) {
    const frontEnd = ({ toolCalls: [{ toolCallId, toolName, input }] }) => {
      const result = { type: "tool-result", toolCallId, toolName };
      try {
        return { ...result, output: { type: "text", value: job.work(input) } };
      } catch (error) {
        return { ...result, output: { type: "error-text", value: error.message } };
      }
    };
    const options = chat(job);
    return resuming(job, {}, frontEnd, () => options);
  },

  new_image: (job) =>
    run(job, { execute: () => "captured", toModelOutput: () => ({ type: "text", value: `screen ${job.look()}` }) }),
  new_date: (job) => run(job, { execute: job.date }),

  async preliminary_results(job) {
    async function* slowly(input) {
      yield "opening";
      yield job.work(input);
    }
    const agent = guarded(job, new ai.ToolLoopAgent(settings(job, { execute: (input) => slowly(input) })));
    const result = await agent.stream({ prompt: PROMPT });
    for await (const part of result.fullStream) {
      if (part.preliminary) job.got(part.output);
    }
    job.got(await result.text, (await result.providerMetadata)?.doomstop?.reason);
  },

  // A front end that approves each call, and learns of a stop from the UI stream alone.
  async chat_route(job) {
    const messages = [{ id: "1", role: "user", parts: [{ type: "text", text: PROMPT }] }];
    for (let i = 0; i < MAX_RESUMES; i++) {
      const result = guarded(job, ai.streamText, chat(job))({
        ...settings(job, { execute: job.work, needsApproval: true }),
        messages: await ai.convertToModelMessages(messages),
      });
      const stream = result.toUIMessageStream({ originalMessages: messages });
      for await (const message of ai.readUIMessageStream({ message: messages[1], stream })) {
        messages[1] = message;
      }
      const last = messages[1].parts.at(-1);
      if (last.type === "text") return job.got(last.text, last.providerMetadata?.doomstop?.reason);
      Object.assign(last, { state: "approval-responded", approval: { ...last.approval, approved: true } });
    }
  },

  async common_js(job) {
    const { ToolLoopAgent } = createRequire(import.meta.url)("ai");
    report(job, await guarded(job, new ToolLoopAgent(settings(job))).generate({ prompt: PROMPT }));
  },

  model_in_a_tool(job) {
    const { session } = chat(job);
    const execute = async (input) => {
      await generate(job, { prompt: TALK }, { session: session && session.agent() });
      return job.work(input);
    };
    return run(job, { execute }, { session });
  },

  async cancelled(job) {
    await job.cancel((abortSignal) => generate(job, { prompt: STALL, abortSignal }));
    await plain(job);
  },

  async left_early(job) {
    const abort = new AbortController();
    const result = guarded(job, ai.streamText)({ ...settings(job), prompt: STALL, abortSignal: abort.signal });
    for await (const _ of result.textStream) break;
    abort.abort();
    await plain(job);
  },

  async reply_fails_its_schema(job) {
    await job.fails(generate(job, { prompt: TALK, output }));
    await plain(job);
  },

  async reply_is_cut(job) {
    await job.fails(generate(job, { prompt: TALK, output, maxOutputTokens: 16 }).then((result) => result.output));
    await plain(job);
  },
});
