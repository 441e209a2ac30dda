/** The adapter for the Vercel AI SDK. */

import {
  gateway,
  type generateText,
  type LanguageModel,
  type ModelMessage,
  type PrepareStepFunction,
  type streamText,
  type ToolLoopAgent,
  type ToolSet,
  wrapLanguageModel,
} from "ai";
import { lastResults, resumedCalls } from "./ai-messages.js";
import { AiRun, type Model } from "./ai-run.js";
import { asRecord } from "./event.js";
import type { GuardOptions } from "./run.js";

export interface AiGuardOptions extends GuardOptions {
  /** Finds the model that a policy escalates to, such as `openai`. A model that is given by name needs none. */
  provider?: ((modelId: string) => LanguageModel) | undefined;
}

/** What the adapter uses of a run's settings. */
interface Settings {
  model: LanguageModel;
  prompt?: string | ModelMessage[];
  messages?: ModelMessage[];
  tools?: ToolSet;
  prepareStep?: PrepareStepFunction;
  experimental_prepareStep?: PrepareStepFunction;
  prepareCall?: (call: Settings) => Settings | PromiseLike<Settings>;
  onFinish?: (event: EndEvent) => unknown;
  experimental_onToolCallStart?: (event: ToolEvent) => unknown;
  // From version 7 on, these replace the two above.
  onEnd?: (event: EndEvent) => unknown;
  onToolExecutionStart?: (event: ToolEvent) => unknown;
}

interface EndEvent {
  response?: { messages?: ModelMessage[] };
  responseMessages?: ModelMessage[];
}

interface ToolEvent {
  toolCall: { toolCallId: string; toolName: string; input: unknown };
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
  if (typeof target === "function") {
    const start = target as (settings: Settings) => unknown;
    return (settings: Settings) => {
      const run = begin(settings, options);
      return start(withCallbacks(withSteps(settings, run, options), () => run));
    };
  }
  // Not by its class, of which CommonJS has a copy of its own.
  if (!asRecord(asRecord(target).settings).model) {
    throw new TypeError("doomstop: guard takes generateText, streamText or a ToolLoopAgent");
  }
  return guardAgent(target as ToolLoopAgent, options);
}

function begin(settings: Settings, options: AiGuardOptions): AiRun {
  return new AiRun(options, resumedCalls(settings.messages ?? settings.prompt));
}

/** An agent's settings serve all its runs, so each run gets a copy of the agent with its own. */
function guardAgent(agent: ToolLoopAgent, options: AiGuardOptions): ToolLoopAgent {
  const { settings } = agent as unknown as { settings: Settings };
  const copyWith = (fields: object): ToolLoopAgent => Object.create(agent, Object.getOwnPropertyDescriptors(fields));
  const forOneRun = (): ToolLoopAgent => {
    let run: AiRun;
    const prepareCall = async (call: Settings): Promise<Settings> => {
      const prepared = (await settings.prepareCall?.(call)) ?? call;
      run = begin(prepared, options);
      return withSteps(prepared, run, options);
    };
    return copyWith({ settings: { ...withCallbacks(settings, () => run), prepareCall } });
  };
  return copyWith({
    generate: (call: never) => forOneRun().generate(call),
    stream: (call: never) => forOneRun().stream(call),
  });
}

function withSteps(settings: Settings, run: AiRun, { provider }: AiGuardOptions): Settings {
  const prepareStep: PrepareStepFunction = async (event) => {
    const prepared = await (settings.prepareStep ?? settings.experimental_prepareStep)?.(event);
    // A result that the caller has pruned is judged as its tool gave it.
    const results = new Map([...lastResults(event.messages), ...lastResults(prepared?.messages ?? [])]);
    const step = await run.step(event.steps.length, results);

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

function withCallbacks(settings: Settings, run: () => AiRun): Settings {
  const name = settings.onEnd ? "onEnd" : "onFinish";
  const end = async (event: EndEvent): Promise<unknown> => {
    await run().finish(lastResults(event.responseMessages ?? event.response?.messages ?? []));
    return settings[name]?.(event);
  };
  const beforeTool = async (event: ToolEvent): Promise<unknown> => {
    const { toolCallId: id, toolName: tool, input } = event.toolCall;
    await run().decide({ id, tool, input });
    return (settings.onToolExecutionStart ?? settings.experimental_onToolCallStart)?.(event);
  };
  return { ...settings, [name]: end, onToolExecutionStart: beforeTool, experimental_onToolCallStart: beforeTool };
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
    const guardedExecute: typeof execute = (input, context) =>
      run.execute({ id: context.toolCallId, tool: name, input }, () => execute.call(tool, input, context));
    guarded[name] = { ...tool, execute: guardedExecute } as typeof tool;
  }
  return guarded;
}
