/** Finds the usage in a provider's reply, and passes it on as it came. Only the processor reads what is in it. */

import { type Fields, isRecord, parse } from "./event.js";
import type { Spend, UsageOptions } from "./usage.js";

const USAGE = ["usage", "usageMetadata", "usage_metadata"];
const MODEL = ["model", "modelVersion", "modelId", "model_name"];
// Where a stream's event, an SDK's result or a LangChain message keeps the reply or its names.
const WRAPPERS = ["response", "message", "metadata", "response_metadata", "x_groq"];

/** Returns what a reply cost: an SDK's object, or JSON. It is `estimated` if the reply does not say. */
export function readReply(reply: unknown, options: UsageOptions): Spend {
  const outer = typeof reply === "string" ? parse(reply) : reply;
  const places = [outer, ...WRAPPERS.map((name) => get(outer, name)), ...list(get(outer, "choices"))];
  const find = (...names: string[]): unknown =>
    places.flatMap((place) => names.map((name) => get(place, name))).find((value) => value);

  const usage = find(...USAGE);
  const model = label(find(...MODEL)) || options.model;
  const tier = find("service_tier", "serviceTier");
  const output = list(find("output"));
  // Anthropic shows the usage of a refusal that wrote nothing, and does not bill it.
  const billed = ["output_tokens", "iterations", "cost"].some((name) => get(usage, name));
  const free = find("stop_reason") === "refusal" && isRecord(usage) && !billed;
  return {
    usage,
    model,
    estimated: !isRecord(usage),
    provider: options.provider,
    responseId: label(find("id", "responseId")),
    serviceTier: label(tier) || label(get(tier, "type")),
    costUsd: free ? 0 : undefined,
    webSearches: output.filter(isWebSearch).length + groundings(list(find("candidates")), model ?? ""),
    fileSearches: output.filter((item) => get(item, "type") === "file_search_call").length,
  };
}

/** Opening a page that a search has found is free. */
function isWebSearch(item: unknown): boolean {
  return get(item, "type") === "web_search_call" && (get(get(item, "action"), "type") ?? "search") === "search";
}

/** Counts Gemini's searches. Before Gemini 3, a prompt that searches is billed once. */
function groundings(candidates: unknown[], model: string): number {
  const queries = candidates.flatMap((candidate) => list(get(get(candidate, "groundingMetadata"), "webSearchQueries")));
  return /gemini-[12]/.test(model) ? Math.min(queries.length, 1) : queries.length;
}

/** Reads a field of an SDK's object, whose getters may throw. */
function get(source: unknown, name: string): unknown {
  try {
    return (source as Fields | undefined)?.[name];
  } catch {
    return undefined;
  }
}

function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function label(value: unknown): string {
  return typeof value === "string" ? value : "";
}
