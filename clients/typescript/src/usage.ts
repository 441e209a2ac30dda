/** The fields of a usage event. */

import { fit } from "./bytes.js";
import { canonical } from "./canonical.js";
import { MAX_VALUE_BYTES } from "./conceal.js";
import { asRecord, type Fields, isRecord, parse } from "./event.js";

/** What a reply may leave unsaid. */
export interface UsageOptions {
  /** The model that was asked for. */
  model?: string | undefined;
  /** Who served the call: a name such as "openai", or the base URL. */
  provider?: string | undefined;
}

/** Figures that you have yourself. */
export interface Spend extends UsageOptions {
  /** With the cached ones. */
  inputTokens?: number | undefined;
  outputTokens?: number | undefined;
  cacheReadTokens?: number | undefined;
  cacheWriteTokens?: number | undefined;
  webSearches?: number | undefined;
  fileSearches?: number | undefined;
  serviceTier?: string | undefined;
  /** Without it, the tokens are priced. */
  costUsd?: number | undefined;
  byok?: boolean | undefined;
  upstreamCostUsd?: number | undefined;
  /** Usage with the same id counts once. */
  responseId?: string | undefined;
  /** The figures are a guess. */
  estimated?: boolean | undefined;
  /** A provider's or a framework's usage object, as it came. */
  usage?: unknown;
}

export function spendFields(spend: Spend): Fields {
  return {
    provider: fit(spend.provider),
    model: fit(spend.model),
    service_tier: fit(spend.serviceTier),
    response_id: fit(spend.responseId),
    input_tokens: count(spend.inputTokens),
    output_tokens: count(spend.outputTokens),
    cache_read_tokens: count(spend.cacheReadTokens),
    cache_write_tokens: count(spend.cacheWriteTokens),
    web_searches: count(spend.webSearches),
    file_searches: count(spend.fileSearches),
    cost_usd: amount(spend.costUsd),
    byok: spend.byok === true,
    upstream_cost_usd: amount(spend.upstreamCostUsd),
    estimated: spend.estimated === true,
    usage: snapshot(spend.usage),
  };
}

// clients/README.md states the estimate, which every adapter makes in the same way.
const CHARACTERS_PER_TOKEN = 4;
const UNSEEN_OUTPUT_TOKENS = 1000;
const NEVER_CONNECTED = ["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** Guesses the tokens of a call whose usage never came. */
export function guess(promptCharacters: number, replyCharacters: number): Spend {
  return {
    inputTokens: promptCharacters / CHARACTERS_PER_TOKEN,
    outputTokens: replyCharacters / CHARACTERS_PER_TOKEN || UNSEEN_OUTPUT_TOKENS,
    estimated: true,
  };
}

/** Whether an error shows that its request reached no provider, and so cost nothing. */
export function neverConnected(error: unknown, depth = 8): boolean {
  const { code, cause } = asRecord(error);
  return NEVER_CONNECTED.includes(String(code)) || (depth > 0 && isRecord(cause) && neverConnected(cause, depth - 1));
}

/** Copies a usage object as plain data, since the event may wait and the original may change. */
function snapshot(usage: unknown): unknown {
  const text = isRecord(usage) && !Array.isArray(usage) ? canonical(usage) : undefined;
  return text && text.length <= MAX_VALUE_BYTES ? parse(text) : undefined;
}

/** Returns a number that an event may hold. One bad figure must not get the whole event refused. */
function amount(value: unknown): number | undefined {
  const number = typeof value === "string" && value.trim() ? Number(value) : value;
  return typeof number === "number" && Number.isFinite(number) && number >= 0 ? number : undefined;
}

function count(value: unknown): number | undefined {
  return Math.ceil(amount(value) ?? 0) || undefined;
}
