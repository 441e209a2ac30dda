// The AI SDK's adapter, with the SDK's own mock model. test/agents runs it against a provider and a processor.
import assert from "node:assert/strict";
import { test } from "node:test";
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
