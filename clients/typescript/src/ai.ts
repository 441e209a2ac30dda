/** The adapter for the Vercel AI SDK. */

import { gateway, type LanguageModel, type PrepareStepFunction, type ToolSet, wrapLanguageModel } from "ai";
import { AiRun, type Model } from "./ai-run.js";
import type { GuardOptions } from "./run.js";

export interface AiGuardOptions extends GuardOptions {
  /** Finds the model that a policy escalates to, such as `openai`. A model that is given by name needs none. */
  provider?: ((modelId: string) => LanguageModel) | undefined;
}

/** The settings that the adapter wraps. */
interface Settings {
  model: LanguageModel;
  tools?: ToolSet | undefined;
  prepareStep?: PrepareStepFunction | undefined;
  experimental_prepareStep?: PrepareStepFunction | undefined;
  onFinish?: ((event: { steps: object }) => unknown) | undefined;
}

/**
 * Guards the settings of `generateText`, `streamText` or a `ToolLoopAgent`:
 *
 *     await generateText(guard({ model, tools, prompt, stopWhen }));
 *
 * After a stop, the final response has the reason in `providerMetadata.doomstop.reason`. A stop that
 * allows none fails the run with Stopped.
 */
export function guard<T extends { model: LanguageModel }>(settings: T, options: AiGuardOptions = {}): T {
  const given = settings as Settings;
  const theirPrepareStep = given.prepareStep ?? given.experimental_prepareStep;
  // The settings may serve many runs at once. A run is known by its list of steps, and its tools
  // find it by the list of messages that they were called with.
  const runs = new WeakMap<object, AiRun>();
  const runOf = (key: object): AiRun => {
    const run = runs.get(key) ?? new AiRun(options);
    runs.set(key, run);
    return run;
  };

  const prepareStep: PrepareStepFunction = async (event) => {
    const run = runOf(event.steps);
    runs.set(event.messages, run);
    const prepared = await theirPrepareStep?.(event);
    const step = await run.step(event.steps.at(-1));

    let model = prepared?.model ?? event.model;
    if (step.model && (options.provider || typeof given.model === "string")) {
      model = options.provider?.(step.model) ?? step.model;
    } else if (step.model) {
      run.warn(`cannot escalate to ${step.model}; give guard a provider`);
    }
    return {
      ...prepared,
      ...(step.final && { toolChoice: "none" }),
      model: wrapLanguageModel({ model: resolve(model), middleware: run.middleware(step) }),
    };
  };

  const onFinish: Settings["onFinish"] = async (event) => {
    await runs.get(event.steps)?.finish();
    return given.onFinish?.(event);
  };

  return { ...settings, prepareStep, onFinish, ...(given.tools && { tools: guardTools(given.tools, runOf) }) };
}

function resolve(model: LanguageModel): Model {
  const provider = globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway;
  return (typeof model === "string" ? provider.languageModel(model) : model) as Model;
}

function guardTools(tools: ToolSet, runOf: (messages: object) => AiRun): ToolSet {
  const guarded: ToolSet = {};
  for (const [name, tool] of Object.entries(tools)) {
    const execute = tool.execute;
    if (!execute) {
      guarded[name] = tool;
      continue;
    }
    const yields = Object.prototype.toString.call(execute) === "[object AsyncGeneratorFunction]";
    const guardedExecute: typeof execute = (input, context) => {
      const run = runOf(context.messages);
      run.executed.add(context.toolCallId);
      const original = () => execute.call(tool, input, context);
      return yields ? run.stream(name, input, original) : run.call(name, input, original);
    };
    guarded[name] = { ...tool, execute: guardedExecute } as typeof tool;
  }
  return guarded;
}
