/** The adapter for OpenRouter's agent SDK. */

import { callModel, isGeneratorTool, isRegularExecuteTool, type OpenRouter, type Tool } from "@openrouter/agent";
import { OpenRouterRun } from "./openrouter-run.js";
import type { GuardOptions } from "./run.js";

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
      const run = new OpenRouterRun(options);
      const tools = request.tools?.map((tool) => guardTool(tool, run)) as typeof request.tools;
      return callModel(intercept(openrouter, run), { ...request, ...(tools && { tools }) }, requestOptions);
    },
  };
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
      await run.drain();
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

function guardTool(tool: Tool, run: OpenRouterRun): Tool {
  if (!isGeneratorTool(tool) && !isRegularExecuteTool(tool)) {
    return tool;
  }
  const { name } = tool.function;
  const execute = (input: Record<string, unknown>, context: never): unknown => {
    run.executed.add(name);
    if (isGeneratorTool(tool)) {
      return run.stream(name, input, () => tool.function.execute(input, context));
    }
    return run.call(name, input, () => tool.function.execute(input, context));
  };
  return { ...tool, function: { ...tool.function, execute } } as Tool;
}
