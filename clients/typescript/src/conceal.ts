/** What the rules need of an output or a text, which can then stay at home. events/testdata/README.md defines it. */

import { crc32, digest, utf8 } from "./bytes.js";
import { mask } from "./mask.js";
import { sha256 } from "./sha256.js";

/** A longer value is never sent whole, which keeps an event well within its limit of 1 MiB. */
export const MAX_VALUE_BYTES = 256 << 10;

const SKETCH_LINES = 512;
const WINDOW_BYTES = 16;

export interface Concealed {
  output_hash?: string;
  output_sketch?: string;
}

/** Returns the hash and the sketch of an output's text. */
export function concealText(text: string): Concealed {
  const masked = mask(utf8(text));
  return { output_hash: digest(masked), output_sketch: sketch(masked) };
}

function sketch(masked: string): string {
  const lines = splitLines(masked);
  const half = SKETCH_LINES / 2;
  const kept = lines.length > SKETCH_LINES ? [...lines.slice(0, half), ...lines.slice(-half)] : lines;
  const hashes = kept.map((line) => crc32(line).slice(4)).join("");
  const shape = crc32(masked.replace(/\d+/g, ""));
  return `1.${masked.length}.${lines.length}.${shape}.${hashes}`;
}

function splitLines(masked: string): string[] {
  for (const separator of ["\n", "\\n", ","]) {
    const lines = masked.split(separator);
    if (lines.length > 2) {
      return lines;
    }
  }
  return [masked];
}

export function textDigest(text: string): string {
  const words = mask(utf8(text)).match(/[^\t-\r ]+/g) ?? [];
  const joined = words.join(" ");
  const short = countWindows(joined.slice(-1024));
  const long = countWindows(joined.slice(-8192));
  return `1.${joined.length}.${sha256(joined).slice(0, 16)}.${short}.${long}`;
}

function countWindows(bytes: string): number {
  const windows = new Set<string>();
  for (let i = 0; i + WINDOW_BYTES <= bytes.length; i++) {
    windows.add(bytes.slice(i, i + WINDOW_BYTES));
  }
  return windows.size;
}
