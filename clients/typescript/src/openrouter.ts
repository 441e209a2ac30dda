/** The adapter for OpenRouter's agent SDK. */

import { callModel, isGeneratorTool, isRegularExecuteTool, type OpenRouter, type Tool } from "@openrouter/agent";
import type { OpenCall } from "./calls.js";
import { asRecord, type Fields } from "./event.js";
import { OpenRouterRun } from "./openrouter-run.js";
import { type GuardOptions, noteFailure } from "./run.js";

export type { GuardOptions };

/**
 * Guards each `callModel` of a client:
 *
 *     await guard(openrouter).callModel({ model, input, tools }).getText();
 *
 * After a stop, the final response has the reason in `metadata.doomstop_reason`. A stop that allows
 * none fails the run with Stopped.
 */
export function guard(openrouter: OpenRouter, options: GuardOptions = {}): Pick<OpenRouter, "callModel"> {
  return {
    callModel(request, requestOptions) {
      const run = new OpenRouterRun(options, resumedCalls(request));
      // The SDK does not tell a tool its call's id, but it runs the approved calls first, and in their order.
      const approved = [...((request as { approveToolCalls?: string[] }).approveToolCalls ?? [])];
      const admit: Admit = (tool, input) => run.admit({ id: run.stepped ? undefined : approved.shift(), tool, input });
      const tools = request.tools?.map((tool) => guardTool(tool, admit)) as typeof request.tools;
      return callModel(intercept(openrouter, run), { ...request, ...(tools && { tools }) }, requestOptions);
    },
  };
}

/** Returns the ids of the calls that a request approves, rejects or answers, if it has no new prompt. */
function resumedCalls(request: object): string[] | undefined {
  const { approveToolCalls, rejectToolCalls, input } = request as Fields;
  const last = asRecord(Array.isArray(input) ? input.at(-1) : undefined);
  const answered = last.type === "function_call_output" ? last.callId : undefined;
  const ids = [approveToolCalls, rejectToolCalls, answered].flat().filter((id) => typeof id === "string");
  return ids.length > 0 ? ids : undefined;
}

/**
 * Returns a client whose requests pass through the run. The SDK's own hooks would not do: they fix a
 * request's tool choice before the previous step's calls have run, and drop most of the usage.
 */
function intercept(openrouter: OpenRouter, run: OpenRouterRun): OpenRouter {
  const send: OpenRouter["_do"] = async (request, options) => {
    const exchange = await run.prepare(request);
    const result = await openrouter._do(exchange.request, options);
    if (!result.ok) {
      await run.failed(exchange, result.error);
      return result;
    }
    return { ...result, value: await run.watch(exchange, result.value) };
  };
  return new Proxy(openrouter, {
    get(target, name) {
      const value = name === "_do" ? send : Reflect.get(target, name);
      return typeof value === "function" ? value.bind(target) : value;
    },
  });
}

type Admit = (tool: string, input: unknown) => Promise<OpenCall>;

function guardTool(tool: Tool, admit: Admit): Tool {
  if (!isGeneratorTool(tool) && !isRegularExecuteTool(tool)) {
    return tool;
  }
  const { name } = tool.function;
  if (isGeneratorTool(tool)) {
    const execute = async function* (input: Fields, context: never): AsyncGenerator<unknown, unknown> {
      await admit(name, input);
      return yield* tool.function.execute(input, context);
    };
    return { ...tool, function: { ...tool.function, execute } } as Tool;
  }
  const execute = async (input: Fields, context: never): Promise<unknown> =>
    noteFailure(await admit(name, input), tool.function.execute(input, context));
  return { ...tool, function: { ...tool.function, execute } } as Tool;
}
