// OpenRouter's adapter when the provider fails. test/agents runs it against a provider and a processor.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { OpenRouter } from "@openrouter/agent";
import { guard } from "doomstop/openrouter";
import { connect } from "./server.mjs";

/** Makes a run fail against a provider that answers so, and returns the events that it caused. */
async function failedRun(t, answer, expected) {
  const provider = createServer((_, response) => answer(response)).listen(0, "127.0.0.1");
  t.after(() => provider.close().closeAllConnections());
  await once(provider, "listening");
  const { client, server } = connect(t);
  const openrouter = new OpenRouter({ serverURL: `http://127.0.0.1:${provider.address().port}`, apiKey: "dummy" });
  const result = guard(openrouter, { client }).callModel({ model: "m", input: "word".repeat(1000) });
  await assert.rejects(result.getText(), expected);
  return server.events;
}

test("a refusal reaches the caller as it is, and is reported", async (t) => {
  const error = { code: 402, message: "no credit", metadata: { limit_source: "openrouter_credits" } };
  const refuse = (response) =>
    response.writeHead(402, { "Content-Type": "application/json" }).end(JSON.stringify({ error }));
  const [, refusal] = await failedRun(t, refuse, { statusCode: 402, message: "no credit" });
  assert.deepEqual(
    [refusal.type, refusal.status, refusal.limit_source],
    ["provider_error", "402", "openrouter_credits"],
  );
});

test("a stream that ends early is charged an estimate", async (t) => {
  const event = { type: "response.output_text.delta", delta: "word".repeat(50) };
  const cut = (response) =>
    response.writeHead(200, { "Content-Type": "text/event-stream" }).end(`data: ${JSON.stringify(event)}\r\n\r\n`);
  const [, spent] = await failedRun(t, cut, Error);
  assert.deepEqual([spent.estimated, spent.output_tokens, Math.floor(spent.input_tokens / 100)], [true, 50, 10]);
});
