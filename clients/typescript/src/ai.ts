/** The adapter for the Vercel AI SDK. */

import {
  gateway,
  type generateText,
  type LanguageModel,
  type PrepareStepFunction,
  type streamText,
  ToolLoopAgent,
  type ToolSet,
  wrapLanguageModel,
} from "ai";
import { AiRun, type Model } from "./ai-run.js";
import type { GuardOptions } from "./run.js";

export interface AiGuardOptions extends GuardOptions {
  /** Finds the model that a policy escalates to, such as `openai`. A model that is given by name needs none. */
  provider?: ((modelId: string) => LanguageModel) | undefined;
}

/** What the adapter uses of a run's settings. */
interface Settings {
  model: LanguageModel;
  tools?: ToolSet;
  prepareStep?: PrepareStepFunction;
  experimental_prepareStep?: PrepareStepFunction;
  prepareCall?: (call: Settings) => Settings | PromiseLike<Settings>;
  onFinish?: (event: unknown) => unknown;
  /** From version 7 on, it replaces onFinish. */
  onEnd?: (event: unknown) => unknown;
}

type Guardable = typeof generateText | typeof streamText | { generate: unknown; stream: unknown };

/**
 * Guards `generateText`, `streamText` or a `ToolLoopAgent`. Each call of the result is one run:
 *
 *     await guard(generateText)({ model, tools, prompt, stopWhen });
 *
 * After a stop, the final response has the reason in `providerMetadata.doomstop.reason`. A stop that
 * allows none fails the run with Stopped.
 */
export function guard<T extends Guardable>(target: T, options?: AiGuardOptions): T;
export function guard(target: Guardable, options: AiGuardOptions = {}): unknown {
  if (target instanceof ToolLoopAgent) {
    return guardAgent(target, options);
  }
  if (typeof target !== "function") {
    throw new TypeError("doomstop: guard takes generateText, streamText or a ToolLoopAgent");
  }
  const start = target as (settings: Settings) => unknown;
  return (settings: Settings) => {
    const run = new AiRun(options);
    return start(withEnd(withSteps(settings, run, options), run));
  };
}

/** An agent's settings serve all its runs, so each run gets a copy of the agent with its own. */
function guardAgent(agent: ToolLoopAgent, options: AiGuardOptions): ToolLoopAgent {
  const { settings } = agent as unknown as { settings: Settings };
  const copyWith = (fields: object): ToolLoopAgent => Object.create(agent, Object.getOwnPropertyDescriptors(fields));
  const forOneRun = (): ToolLoopAgent => {
    const run = new AiRun(options);
    const prepareCall = async (call: Settings) => withSteps((await settings.prepareCall?.(call)) ?? call, run, options);
    return copyWith({ settings: { ...withEnd(settings, run), prepareCall } });
  };
  return copyWith({
    generate: (call: never) => forOneRun().generate(call),
    stream: (call: never) => forOneRun().stream(call),
  });
}

function withSteps(settings: Settings, run: AiRun, { provider }: AiGuardOptions): Settings {
  const prepareStep: PrepareStepFunction = async (event) => {
    const prepared = await (settings.prepareStep ?? settings.experimental_prepareStep)?.(event);
    const step = await run.step(event.steps);

    let model = prepared?.model ?? event.model;
    if (step.model && (provider || typeof settings.model === "string")) {
      model = provider?.(step.model) ?? step.model;
    } else if (step.model) {
      run.warn(`cannot escalate to ${step.model}; give guard a provider`);
    }
    return {
      ...prepared,
      ...(step.final && { toolChoice: "none" }),
      model: wrapLanguageModel({ model: resolve(model), middleware: run.middleware(step) }),
    };
  };
  return { ...settings, prepareStep, ...(settings.tools && { tools: guardTools(settings.tools, run) }) };
}

function withEnd(settings: Settings, run: AiRun): Settings {
  const name = settings.onEnd ? "onEnd" : "onFinish";
  const end = async (event: unknown): Promise<unknown> => {
    await run.finish();
    return settings[name]?.(event);
  };
  return { ...settings, [name]: end };
}

function resolve(model: LanguageModel): Model {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  return (typeof model === "string" ? provider.languageModel(model) : model) as Model;
}

function guardTools(tools: ToolSet, run: AiRun): ToolSet {
  const guarded = { ...tools };
  for (const [name, tool] of Object.entries(tools)) {
    const execute = tool.execute;
    if (!execute) {
      continue;
    }
    const yields = Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]";
    const guardedExecute: typeof execute = (input, context) => {
      run.executed.add(context.toolCallId);
      const original = () => execute.call(tool, input, context);
      return yields ? run.stream(name, input, original) : run.call(name, input, original);
    };
    guarded[name] = { ...tool, execute: guardedExecute } as typeof tool;
  }
  return guarded;
}
