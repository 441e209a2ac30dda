import assert from "node:assert/strict";
import { test } from "node:test";
import { MERGES, mergeUsage } from "../dist/merge.js";

function bill(events, threshold) {
  let total = 0;
  for (const { usage, requests = 1 } of events) {
    const prompt = usage.input_tokens + usage.cache_read_input_tokens;
    total += (prompt > threshold * requests ? 2 : 1) * (prompt + 5 * usage.output_tokens);
  }
  return total;
}

for (const [merge, thresholds] of [
  [MERGES[0], [7777, 123_457, 200_000]],
  [MERGES[1], [7777, 123_457, 200_000]],
  [MERGES[2], [150_000, 199_999, 200_000, 524_288]],
]) {
  test(`sums cost what their calls cost apart, at thresholds of ${thresholds}`, () => {
    for (const threshold of thresholds) {
      const calls = Array.from({ length: 200 }, (_, n) => {
        const fresh = 3 + (n % 3);
        const cached = threshold + ((n * n) % 7) - 2 - fresh;
        const usage = { input_tokens: fresh, cache_read_input_tokens: cached, output_tokens: n + 1 };
        return { type: "usage", id: `e${n}`, session_id: "s", time: n, step: n, usage };
      });
      const earlier = mergeUsage(calls.slice(0, 100), merge).filter(Boolean);
      const merged = mergeUsage([...earlier, ...calls.slice(100)], merge).filter(Boolean);
      assert.equal(bill(merged, threshold), bill(calls, threshold));
      assert.ok(merged.length <= 12);
    }
  });
}
