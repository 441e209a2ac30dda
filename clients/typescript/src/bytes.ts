/** UTF-8 held in strings, one byte in each character, so that regular expressions can work on bytes. */

import { sha256 } from "./sha256.js";

const MAX_NAME_BYTES = 256;
const CHUNK = 8192; // a call takes only so many arguments

/** Encodes text, with U+FFFD for half of a cut emoji. */
export function utf8(text: string): string {
  if (!/[\x80-\uffff]/.test(text)) {
    return text;
  }
  const encoded = new TextEncoder().encode(text);
  const chunks: string[] = [];
  for (let i = 0; i < encoded.length; i += CHUNK) {
    chunks.push(Reflect.apply(String.fromCharCode, undefined, encoded.subarray(i, i + CHUNK)));
  }
  return chunks.join("");
}

export function digest(bytes: string): string {
  return sha256(bytes).slice(0, 32);
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) {
    crc = crc & 1 ? (crc >>> 1) ^ 0xedb88320 : crc >>> 1;
  }
  return crc;
});

/** zlib's CRC-32, in eight hex digits. */
export function crc32(bytes: string): string {
  let crc = -1;
  for (let i = 0; i < bytes.length; i++) {
    crc = (crc >>> 8) ^ (CRC_TABLE[(crc ^ bytes.charCodeAt(i)) & 0xff] ?? 0);
  }
  return (~crc >>> 0).toString(16).padStart(8, "0");
}

/** Shortens a name that is past the limit, as the other clients do. Different names stay different. */
export function fit(name: unknown): string {
  const text = String(name ?? "").toWellFormed();
  const bytes = utf8(text);
  if (bytes.length <= MAX_NAME_BYTES) {
    return text;
  }
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(128));
  return `${text.slice(0, read)}-${digest(bytes)}`;
}
