// Measures what guarding a call that returns 1 kB adds in a healthy session. It needs `doomstop dev`.
import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "doomstop";

const CALLS = 5000;

const client = new Client();
let session;
const times = [];
for (let page = 0; page < CALLS; page++) {
  if (page % 200 === 0) {
    session = client.session(); // before the default cap on steps
  }
  const output = randomBytes(512).toString("hex").replace(/.{63}/g, "$&\n").slice(0, 1024);
  await session.step();
  const began = performance.now();
  await session.call("read", { page }, () => output);
  times.push(performance.now() - began);
  await sleep(1);
}
await client.close();

times.sort((a, b) => a - b);
const percentile = (share) => `${times[Math.floor(CALLS * share)].toFixed(2)} ms`;
console.log(`median ${percentile(0.5)}, p99 ${percentile(0.99)}`, client.stats);
