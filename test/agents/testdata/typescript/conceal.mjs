// Prints the hash, sketch and digest of each string in a JSON file.
import { readFileSync } from "node:fs";
import { describeOutput } from "./node_modules/doomstop/dist/call.js";
import { textDigest } from "./node_modules/doomstop/dist/conceal.js";

for (const text of JSON.parse(readFileSync(process.argv[2]))) {
  const { output_hash, output_sketch } = describeOutput(text, false).fields;
  console.log(output_hash, output_sketch, textDigest(text));
}
