import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fit, utf8 } from "../dist/bytes.js";
import { describeOutput } from "../dist/call.js";
import { canonical } from "../dist/canonical.js";
import { textDigest } from "../dist/conceal.js";
import { mask } from "../dist/mask.js";
import { sha256 } from "../dist/sha256.js";

const concealOutput = (output) => JSON.parse(JSON.stringify(describeOutput(output, false).fields));

function vectors(name) {
  const text = readFileSync(new URL(`../../../events/testdata/${name}`, import.meta.url), "utf8");
  // JSON.parse would round a long integer.
  const marked = text.replace(/"output":(\d{17,})/g, '"output":{"bigint":"$1"}');
  return JSON.parse(marked, (_, value) => (value?.bigint ? BigInt(value.bigint) : value));
}

test("outputs are masked, hashed and sketched as the processor does it", () => {
  const cases = vectors("masks.json");
  assert.ok(cases.length > 20);
  for (const { output, masked, hash, sketch } of cases) {
    assert.equal(mask(utf8(typeof output === "string" ? output : canonical(output))), utf8(masked));
    assert.deepEqual(concealOutput(output), { output_hash: hash, output_sketch: sketch }, masked);
  }
});

test("texts are digested as the processor does it", () => {
  const cases = vectors("texts.json");
  assert.ok(cases.length > 5);
  for (const { text, digest } of cases) {
    assert.equal(textDigest(text), digest, text);
  }
});

test("SHA-256 agrees with Node's at every length of padding", () => {
  for (let length = 0; length < 300; length++) {
    const bytes = Buffer.from(Array.from({ length }, (_, i) => i * length * 31));
    assert.equal(sha256(bytes.toString("latin1")), createHash("sha256").update(bytes).digest("hex"));
  }
});

test("equal values have one spelling", () => {
  assert.equal(
    canonical({ b: [1, undefined], a: 10n ** 20n, c: undefined }),
    '{"a":100000000000000000000,"b":[1,null]}',
  );
  assert.equal(canonical(new Map([["b", new Set([2, 1])]])), '{"b":[1,2]}');
  assert.equal(canonical([new Date(0), "\ud83d", Number.NaN]), '["1970-01-01T00:00:00.000Z","\ufffd","NaN"]');
});

test("a value with no JSON form equals no other", () => {
  const cycle = {};
  cycle.self = cycle;
  const throwing = {
    get field() {
      throw new Error("no");
    },
  };
  for (const value of [cycle, throwing, new ReadableStream(), Promise.resolve(), { callback() {} }]) {
    assert.deepEqual(concealOutput(value), {});
  }
});

test("a huge output is told apart by any part of it", () => {
  const makers = [
    (middle) => `${"line 12ms\n".repeat(250_000)}${middle}${"line\n".repeat(500_000)}`,
    (middle) => Array.from({ length: 100_000 }, (_, row) => ({ row, text: row === 50_000 ? middle : "some text" })),
    (middle) => ({ image: new Uint8Array(5e6).fill(middle.charCodeAt(0), 2e6, 2e6 + 1) }),
    (middle) => ({ text: "x".repeat(5e6), more: new Map([[middle, 1]]) }),
  ];
  for (const make of makers) {
    const [first, same, other] = ["a", "a", "b"].map((middle) => concealOutput(make(middle)));
    assert.deepEqual(first, same);
    assert.notEqual(first.output_hash, other.output_hash);
  }
});

test("long names are cut between characters, and stay different", () => {
  const [a, b] = ["a", "b"].map((end) => fit(`x${"é".repeat(200)}${end}`));
  assert.notEqual(a, b);
  assert.match(a, /^xé{63}-[0-9a-f]{32}$/);
});
