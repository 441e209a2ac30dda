/** Reading the AI SDK's messages. */

import type { ModelMessage } from "ai";
import type { Result } from "./calls.js";

/** Returns the results with which a history ends, in the form that the model sees. */
export function lastResults(messages: readonly ModelMessage[]): Map<string, Result> {
  const results = new Map<string, Result>();
  for (const message of messages.slice(messages.findLastIndex(({ role }) => role !== "tool") + 1)) {
    for (const part of message.role === "tool" ? message.content : []) {
      if (part.type === "tool-result") {
        const { output } = part;
        const failed = output.type.startsWith("error") || output.type === "execution-denied";
        results.set(part.toolCallId, { output: "value" in output ? output.value : output, failed });
      }
    }
  }
  return results;
}

/** Returns the ids of the last reply's calls, if a run's input only approves or answers those. */
export function resumedCalls(input: string | readonly ModelMessage[] | undefined): string[] | undefined {
  if (typeof input !== "object" || input.at(-1)?.role !== "tool") {
    return undefined;
  }
  const content = input.findLast(({ role }) => role === "assistant")?.content ?? [];
  return typeof content === "string"
    ? []
    : content.flatMap((part) => (part.type === "tool-call" ? part.toolCallId : []));
}
