// What is particular to this client, against a stand-in for fetch. The rest is in the clients' contract.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Client, Stopped, Unavailable } from "doomstop";
import { connect, down, never } from "./server.mjs";

const keyStop = { id: "s", action: "stop", scope: "key", key_id: "default", reason: "budget_exhausted", offset: 1 };

test("bad settings are named", () => {
  assert.throws(() => new Client({ url: "localhost:8787" }), /must look like/);
  assert.throws(() => new Client({ token: "a\nb" }), /one line/);
  assert.throws(() => new Client({ awaitTimeoutMs: Number.NaN }), /awaitTimeoutMs/);
  assert.throws(() => new Client().session("s", { source: "user" }), /not human/);
});

test("a healthy turn waits for one reply, and then for none", async (t) => {
  const { client, server } = connect(t);
  t.mock.method(Date, "now", () => 1_000_000);
  const session = client.session();
  await session.step();
  server.answer = never;
  for (let page = 0; page < 50; page++) {
    assert.equal(await session.call("read", { page }, () => page), page);
    await session.step();
  }
  assert.equal(client.stats.awaited, 0);
});

test("a stop that comes while the model thinks is found by polling", async (t) => {
  const { client, server } = connect(t);
  const session = client.session();
  await session.step();
  server.commands = [{ id: "o", action: "observe", scope: "session", session_id: session.id, offset: 2 }, keyStop];
  server.commands[0].turn_id = server.events[0].turn_id;
  while (!session.observed) {
    await sleep(5);
  }
  await assert.rejects(session.call("read", {}, assert.fail), { name: "Blocked", reason: "budget_exhausted" });
});

test("a process that was frozen asks what is in force before it acts", async (t) => {
  const { client, server } = connect(t);
  const session = client.session();
  await session.step();
  server.commands = [keyStop];
  const later = Date.now() + 60_000;
  t.mock.method(Date, "now", () => later);
  await assert.rejects(session.step(), Stopped);
  server.commands = [];
  assert.equal((await session.step()).final, false);
});

test("a server that never answers is waited for once", async (t) => {
  const { client, server } = connect(t, { startTimeoutMs: 20 });
  server.answer = never;
  await client.session().step();
  const timers = t.mock.method(globalThis, "setTimeout");
  await client.session().step();
  assert.ok(timers.mock.calls.every((call) => call.arguments[1] !== 20 || !call.result.hasRef()));

  const closed = connect(t, { startTimeoutMs: 20, awaitTimeoutMs: 20, failClosed: true });
  closed.server.answer = never;
  await assert.rejects(closed.client.session().step(), Unavailable);
});

test("nothing is sent before Retry-After, and nothing is lost", async (t) => {
  const { client, server } = connect(t);
  const times = [];
  server.answer = () => {
    times.push(Date.now());
    return times.length === 1 ? new Response("{}", { status: 429, headers: { "Retry-After": "1" } }) : undefined;
  };
  client.session().spend({ costUsd: 0.01 });
  while (!(await client.flush(20))) {
    // Each flush asks for another attempt at once.
  }
  assert.ok(times[1] - times[0] >= 1000);
  assert.deepEqual(
    server.events.map((event) => event.type),
    ["turn", "usage"],
  );
});

test("each session's events stay in order through failures", async (t) => {
  const { client, server } = connect(t);
  let attempts = 0;
  server.answer = async () => {
    const attempt = ++attempts;
    await sleep(attempt % 4);
    return attempt % 3 === 0 ? down() : undefined;
  };
  const sessions = Array.from({ length: 20 }, () => client.session());
  for (let step = 1; step <= 100; step++) {
    for (const session of sessions) {
      session.spend({ costUsd: 0.01 });
    }
    await sleep(0);
  }
  assert.equal(await client.flush(60_000), true);
  for (const { id } of sessions) {
    const steps = server.events.filter((event) => event.session_id === id).map((event) => event.step ?? 0);
    assert.deepEqual(steps, [...Array(101).keys()]);
  }
});

for (const [name, sessions] of Object.entries({ "one session": 1, "a session for each request": 1000 })) {
  test(`spend outlasts an outage in bounded memory, with ${name}`, async (t) => {
    const { client, server } = connect(t, { buffer: 10 });
    server.answer = down;
    const opened = Array.from({ length: sessions }, () => client.session());
    const note = "x".repeat(50_000);
    for (let i = 0; i < 1000; i++) {
      const usage = { prompt_tokens: i % 2 ? 7 : 300_000, details: { cached_tokens: 2 }, note };
      opened[i % sessions].usage({ id: `r${i}`, model: "m", usage });
    }
    assert.ok(client.stats.pending < 700);
    server.answer = undefined;
    await client.flush(60_000);

    const spent = server.events.filter((event) => event.type === "usage");
    const requests = (event) => event.requests ?? 1;
    const total = (figure) => spent.reduce((sum, event) => sum + figure(event), 0);
    assert.deepEqual([total(requests), total((event) => event.usage.details.cached_tokens)], [1000, 2000]);
    // Long prompts cost more, so they are never summed with short ones.
    assert.deepEqual(new Set(spent.map((e) => e.usage.prompt_tokens / requests(e))), new Set([7, 300_000]));
    assert.equal(
      spent.some((event) => event.session_id === "doomstop:unattached:default"),
      sessions > 1,
    );
  });
}

test("a flush waits for earlier events, however many later ones have left", async (t) => {
  const { client, server } = connect(t);
  server.answer = (events, request) => (events[0].session_id === "slow" ? never(events, request) : undefined);
  client.session("slow").compaction();
  await sleep(5);
  const flushed = client.flush(100);
  await client.session("quick").step();
  assert.equal(await flushed, false);
});

test("a refused event is dropped alone", async (t) => {
  const { client, server } = connect(t);
  server.answer = () => Response.json({ accepted: 1, rejected: [{ index: 1 }], error: "why" }, { status: 400 });
  client.session().compaction();
  await client.flush(60_000);
  assert.deepEqual(client.stats, { pending: 0, delivered: 1, dropped: 1, awaited: 0, unanswered: 0 });
  assert.match(server.warnings[0], /why/);
});

test("usage is found in each provider's reply, and passed on as it came", async (t) => {
  const { client, server } = connect(t);
  const usage = { new_billing_field: 3 };
  const replies = [
    { id: "r", model: "m", usage },
    JSON.stringify({ id: "r", model: "m", choices: [{ usage }] }),
    { type: "response.completed", response: { id: "r", model: "m", usage } },
    { type: "message_start", message: { id: "r", model: "m", usage } },
    { responseId: "r", modelVersion: "m", usageMetadata: usage },
    { id: "r", response_metadata: { model_name: "m" }, usage_metadata: usage },
  ];
  const session = client.session();
  for (const reply of replies) {
    session.usage(reply);
  }
  await client.flush(60_000);
  assert.deepEqual(
    server.events.slice(1).map((event) => [event.response_id, event.model, event.usage, event.step]),
    replies.map(() => ["r", "m", usage, 1]),
  );
});

test("a tool keeps its result and its error, and anonymous ones stay apart", async (t) => {
  const { client, server } = connect(t);
  const session = client.session();
  const error = new RangeError("too far");
  assert.equal(await session.tool((a, b) => a + b)(1, 2), 3);
  await assert.rejects(session.tool(() => Promise.reject(error))(1, 2), error);
  await session.call("soft", "{}", (call) => call.fail("no"));
  await client.flush(60_000);
  const [first, second] = server.events.filter((event) => event.type === "tool_call");
  assert.notEqual(first.tool, second.tool);
  assert.deepEqual(first.arguments, [1, 2]);
  const results = server.events.filter((event) => event.type === "tool_result");
  assert.deepEqual(
    results.map((event) => event.status),
    ["ok", "error", "error"],
  );
});

test("a script delivers its events and exits, with no close", async (t) => {
  let received = "";
  const server = createServer(async (request, response) => {
    received += Buffer.concat(await request.toArray());
    response.end('{"accepted":1}');
  }).listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  const script = `import { Client } from "doomstop";
    const session = new Client().session();
    await session.step();
    session.spend({ costUsd: 0.25 });
    process.on("exit", () => console.log(polls));
    let polls = 0;
    const send = fetch;
    globalThis.fetch = (url, request) => ((polls += request.body.includes("ping")), send(url, request));`;
  const env = { DOOMSTOP_URL: `http://127.0.0.1:${server.address().port}` };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], { env });
  assert.match(received, /"cost_usd":0.25/);
  assert.ok(Number(stdout) < 20, "it stayed alive to poll");
});
