/** The fields of a usage event. A provider's own figures are passed on as they came, and the processor reads them. */

import { fit } from "./bytes.js";
import { canonical } from "./canonical.js";
import { MAX_VALUE_BYTES } from "./conceal.js";
import { type Fields, isRecord } from "./event.js";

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

/** Finds what a reply cost: an SDK's object, or JSON. It is `estimated` if the reply does not say. */
export function readReply(reply: unknown, options: UsageOptions): Spend {
  const outer = asRecord(typeof reply === "string" ? parse(reply) : reply);
  // A stream's event wraps the reply. The AI SDK's results have usage outside, and the names inside.
  const body = { ...asRecord(outer.message), ...asRecord(outer.response_metadata), ...asRecord(outer.response) };
  const field = (...names: string[]): unknown =>
    [outer, body].flatMap((source) => names.map((name) => get(source, name))).find((value) => value != null);
  const text = (...names: string[]): string | undefined => {
    const value = field(...names);
    return typeof value === "string" ? value : undefined;
  };
  const items = (name: string): Fields[] => {
    const list = field(name);
    return Array.isArray(list) ? list.map(asRecord) : [];
  };
  const searches = (type: string): number => items("output").filter((item) => item.type === type).length;

  const usage = field("usage", "usageMetadata", "usage_metadata") ?? items("choices").at(-1)?.usage;
  return {
    usage,
    estimated: !isRecord(usage),
    provider: options.provider,
    model: text("model", "modelVersion", "modelId", "model_name") || options.model,
    responseId: text("id", "responseId"),
    serviceTier: text("service_tier", "serviceTier"),
    webSearches: searches("web_search_call"),
    fileSearches: searches("file_search_call"),
  };
}

/** Guesses the tokens of a call whose usage never came, at four characters a token. */
export function guess(promptCharacters: number, replyCharacters: number): Spend {
  return { inputTokens: promptCharacters / 4, outputTokens: replyCharacters / 4, estimated: true };
}

export function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

export function asRecord(value: unknown): Fields {
  return isRecord(value) ? value : {};
}

/** Reads a field of an SDK's object, whose getters may throw. */
function get(source: Fields, name: string): unknown {
  try {
    return source[name];
  } catch {
    return undefined;
  }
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
