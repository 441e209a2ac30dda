// Reports each reply of a file through the TypeScript client, in a session of its own.
import { readFileSync } from "node:fs";
import { Client } from "doomstop";

const client = new Client();
for (const [index, { reply }] of JSON.parse(readFileSync(process.argv[2], "utf8")).entries()) {
  const session = client.session(`typescript-${index}`);
  await session.step();
  session.usage(reply);
}
await client.flush(60_000);
await client.close();
