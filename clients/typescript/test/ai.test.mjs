// The AI SDK's adapter, with the SDK's own mock model. test/agents runs it against a provider and a processor.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import { guard } from "doomstop/ai";
import { z } from "zod";
import { connect, down } from "./server.mjs";

const usage = { inputTokens: { total: 100 }, outputTokens: { total: 10 } };
const call = (page) => ({ type: "tool-call", toolCallId: `c${page}`, toolName: "read", input: `{"page":${page}}` });
const read = (execute) => ({ read: tool({ inputSchema: z.object({ page: z.number() }), execute }) });

/** A model that reads a new page at every step, whatever the tool choice. */
function reader() {
  let page = 0;
  const content = () => [{ type: "text", text: "Reading on." }, call(++page)];
  return new MockLanguageModelV3({
    doGenerate: async () => ({ content: content(), usage, finishReason: { unified: "tool-calls" }, warnings: [] }),
  });
}

test("a run keeps its own callbacks, and is delivered by the time it returns", async (t) => {
  const { client, server } = connect(t);
  const seen = [];
  const result = await guard(generateText, { client, loopKeys: { read: ({ page }) => `page ${page}` } })({
    model: reader(),
    tools: read(({ page }) => ({ page })),
    prompt: "Read.",
    stopWhen: stepCountIs(2),
    prepareStep: ({ stepNumber }) => void seen.push(stepNumber),
    onFinish: () => seen.push("finish"),
  });
  assert.deepEqual(seen, [0, 1, "finish"]);
  assert.deepEqual(result.toolResults[0].output, { page: 2 });
  const step = "usage text tool_call tool_result";
  assert.equal(server.events.map((event) => event.type).join(" "), `turn ${step} ${step} session_end`);
  assert.equal(server.events[3].loop_key, "page 1");
});

test("an MCP tool's failure is an error", async (t) => {
  const { client, server } = connect(t);
  const tools = read(async () => ({ isError: true, content: [] }));
  await guard(generateText, { client })({ model: reader(), tools, prompt: "Read." });
  assert.equal(server.events.find((event) => event.type === "tool_result").status, "error");
});

test("a run goes on while doomstop is down", async (t) => {
  const { client, server } = connect(t);
  server.answer = down;
  const settings = { model: reader(), tools: read(() => "ok"), prompt: "Read.", stopWhen: stepCountIs(5) };
  assert.equal((await guard(generateText, { client })(settings)).steps.length, 5);
});

test("each run is a turn of a given session, unless the caller has just begun one", async (t) => {
  const { client, server } = connect(t);
  const session = client.session("chat");
  const run = () => guard(generateText, { session })({ model: reader(), tools: read(() => "ok"), prompt: "Read." });
  await run();
  await run();
  session.turn("retry");
  await run();
  const marks = server.events.filter((event) => event.type === "turn" || event.type === "session_end");
  assert.deepEqual(
    marks.map((event) => event.source),
    ["human", "human", "retry"],
  );
});

test("a call in the final response is dropped", async (t) => {
  const { client, server } = connect(t, { alwaysAwait: true });
  const stop = () => {
    server.commands = [{ id: "s", action: "stop", scope: "tenant", reason: "operator", allow_final_response: true }];
  };
  const settings = { model: reader(), tools: read(stop), prompt: "Read.", stopWhen: stepCountIs(9) };
  const result = await guard(generateText, { client })(settings);
  assert.deepEqual([result.steps.length, result.toolCalls, result.finishReason], [2, [], "stop"]);
  assert.equal(result.providerMetadata.doomstop.reason, "operator");
});

test("a stream that breaks is charged an estimate", async (t) => {
  const { client, server } = connect(t);
  const parts = [
    { type: "text-start", id: "t" },
    { type: "text-delta", id: "t", delta: "word".repeat(50) },
  ];
  const pull = (controller) =>
    parts.length ? controller.enqueue(parts.shift()) : controller.error(new Error("reset"));
  const model = new MockLanguageModelV3({ doStream: async () => ({ stream: new ReadableStream({ pull }) }) });
  await guard(streamText, { client })({ model, prompt: "word".repeat(1000), onError() {} }).consumeStream();
  const spent = server.events.find((event) => event.type === "usage");
  assert.deepEqual([spent.estimated, spent.output_tokens, Math.floor(spent.input_tokens / 100)], [true, 50, 10]);
});

test("a stop with no final response reaches the UI stream", async (t) => {
  const { client, server } = connect(t);
  server.commands = [{ id: "s", action: "stop", scope: "tenant", reason: "budget_exhausted", message: "No budget." }];
  const errors = [];
  const onError = ({ error }) => errors.push(error.reason);
  const result = guard(streamText, { client })({ model: reader(), prompt: "Read.", onError });
  const chunks = [];
  for await (const chunk of result.toUIMessageStream()) chunks.push(chunk);
  const words = chunks.find((chunk) => chunk.type === "text-delta");
  assert.deepEqual([words.delta, words.providerMetadata.doomstop.reason], ["No budget.", "budget_exhausted"]);
  assert.deepEqual(errors, ["budget_exhausted"]);
});

test("a stream whose reader walks away is charged in full", async (t) => {
  const { client, server } = connect(t);
  const words = Array.from({ length: 500 }, () => ({ type: "text-delta", id: "t", delta: "word" }));
  const parts = [
    { type: "text-start", id: "t" },
    ...words,
    { type: "finish", usage, finishReason: { unified: "stop" } },
  ];
  const pull = (controller) => (parts.length ? controller.enqueue(parts.shift()) : controller.close());
  const model = new MockLanguageModelV3({ doStream: async () => ({ stream: new ReadableStream({ pull }) }) });
  await guard(streamText, { client })({ model, prompt: "Talk." }).textStream.getReader().read();
  const spent = () => server.events.find((event) => event.type === "usage");
  while (!spent()) await sleep(1);
  assert.deepEqual([spent().estimated, spent().usage.outputTokens.total], [undefined, 10]);
});

test("a request that reaches no provider is free", async (t) => {
  const { client, server } = connect(t);
  const doGenerate = () => Promise.reject(new Error("fetch failed", { cause: { code: "ECONNREFUSED" } }));
  await assert.rejects(
    guard(generateText, { client })({ model: new MockLanguageModelV3({ doGenerate }), prompt: "Hi." }),
  );
  assert.deepEqual(
    server.events.map((event) => event.type),
    ["turn"],
  );
});
