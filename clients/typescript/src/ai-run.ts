/** One run of the Vercel AI SDK: its steps, and the middleware that sees each model request. */

import type { LanguageModelMiddleware, StepResult, ToolSet } from "ai";
import { asRecord, parse } from "./event.js";
import type { Step } from "./guard.js";
import { History } from "./history.js";
import { Run } from "./run.js";
import { tap } from "./tap.js";
import { guess, type Spend } from "./usage.js";

// The SDK does not export these types by name.
type Wrapped = Parameters<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>[0];
export type Model = Wrapped["model"];
type Prompt = Wrapped["params"]["prompt"];
type Generated = Awaited<ReturnType<Wrapped["doGenerate"]>>;
type Part = Awaited<ReturnType<Wrapped["doStream"]>>["stream"] extends ReadableStream<infer P> ? P : never;
type Ending = Pick<Generated, "usage" | "finishReason" | "providerMetadata">;

/** What has been read of a model's reply. */
interface Reply {
  id?: string | undefined;
  modelId?: string | undefined;
  text: string;
  /** The names of the tools that the provider ran, once for each call. */
  providerTools: string[];
}

export class AiRun extends Run {
  /** The ids of this step's calls that reached their tool. */
  readonly executed = new Set<string>();
  readonly #history = new History<Prompt[number]>(this.session, {
    resultOf: ({ role, content }) =>
      role === "tool" ? content.find((part) => part.type === "tool-result")?.toolCallId : undefined,
    userMessage: (text) => ({ role: "user", content: [{ type: "text", text }] }),
  });
  #current: { done: number; step: Promise<Step> } | undefined;

  /** Begins the step after those that are done. The SDK may prepare one step more than once. */
  step(done: StepResult<ToolSet>[]): Promise<Step> {
    if (this.#current?.done !== done.length) {
      this.#current = { done: done.length, step: this.#begin(done.at(-1)) };
    }
    return this.#current.step;
  }

  async #begin(previous: StepResult<ToolSet> | undefined): Promise<Step> {
    for (const part of previous?.content ?? []) {
      if (part.type === "tool-error" && !part.providerExecuted && !this.executed.has(part.toolCallId)) {
        await this.rejected(part.toolName, part.input, part.error);
      }
    }
    this.executed.clear();
    return this.beginStep();
  }

  middleware(step: Step): LanguageModelMiddleware {
    return {
      specificationVersion: "v3",
      transformParams: async ({ params }) => ({ ...params, prompt: this.#history.prepare(params.prompt, step) }),
      wrapGenerate: (request) => this.#generate(request, step),
      wrapStream: async (request) => {
        const result = await this.#attempt(request.doStream);
        return { ...result, stream: this.#watch(result.stream, request, step) };
      },
    };
  }

  async #attempt<T>(work: () => PromiseLike<T>): Promise<T> {
    try {
      return await work();
    } catch (error) {
      const { statusCode, responseBody } = asRecord(error);
      if (typeof statusCode === "number") {
        this.refusedByProvider(statusCode, parse(String(responseBody)));
      }
      // The SDK may try again, so the session is not ended.
      await this.drain();
      throw error;
    }
  }

  async #generate(request: Wrapped, step: Step): Promise<Generated> {
    const result = await this.#attempt(request.doGenerate);
    const reply: Reply = { id: result.response?.id, modelId: result.response?.modelId, text: "", providerTools: [] };
    for (const part of result.content) {
      if (part.type === "text") {
        reply.text += part.text;
      } else if (part.type === "tool-call" && part.providerExecuted) {
        reply.providerTools.push(part.toolName);
      }
    }
    this.#record(request, reply, result);
    if (!step.final) {
      return result;
    }
    return { ...this.#withReason(result), content: result.content.filter((part) => !isToolPart(part)) };
  }

  #watch(stream: ReadableStream<Part>, request: Wrapped, step: Step): ReadableStream<Part> {
    const reply: Reply = { text: "", providerTools: [] };
    let finished = false;
    return tap(stream, {
      each: async (part) => {
        if (part.type === "response-metadata") {
          reply.id = part.id ?? reply.id;
          reply.modelId = part.modelId ?? reply.modelId;
        } else if (part.type === "text-delta") {
          reply.text += part.delta;
        } else if (part.type === "tool-call" && part.providerExecuted) {
          reply.providerTools.push(part.toolName);
        } else if (part.type === "finish") {
          finished = true;
          this.#record(request, reply, part);
          // The SDK gives out a run's text before it calls onFinish, and the caller may exit with it.
          if (step.final || part.finishReason.unified !== "tool-calls") {
            await this.drain();
          }
          return [step.final ? this.#withReason(part) : part];
        }
        return step.final && isToolPart(part) ? [] : [part];
      },
      // A stream that was cut short is billed all the same.
      end: async () => {
        if (!finished) {
          this.#record(request, reply, undefined);
          await this.drain();
        }
      },
    });
  }

  #record({ model, params }: Wrapped, reply: Reply, ending: Ending | undefined): void {
    const provider = model.provider.split(".")[0] ?? "";
    const metadata = ending?.providerMetadata ?? {};
    const searches = (kind: string): number => {
      const tools = params.tools?.filter((tool) => tool.type === "provider" && tool.id.includes(kind)) ?? [];
      return reply.providerTools.filter((name) => tools.some((tool) => tool.name === name)).length;
    };
    const { raw, ...tokens } = ending?.usage ?? {};
    const reported = ending?.usage.inputTokens.total || ending?.usage.outputTokens.total;
    const figures: Spend = reported
      ? { usage: raw ?? tokens }
      : guess(JSON.stringify([params.prompt, params.tools], withoutFiles).length, reply.text.length);
    this.session.spend({
      ...figures,
      provider,
      model: reply.modelId || model.modelId,
      responseId: reply.id,
      serviceTier: metadata[provider]?.serviceTier?.toString(),
      costUsd: Number(metadata.gateway?.cost ?? Number.NaN),
      webSearches: searches("web_search"),
      fileSearches: searches("file_search"),
    });
    this.session.text(reply.text);
  }

  #withReason<T extends Ending>(ending: T): T {
    const { reason = "", command } = this.session.stopped ?? {};
    const doomstop = { reason, message: command?.message ?? "" };
    const calledAnyway = ending.finishReason.unified === "tool-calls";
    return {
      ...ending,
      ...(calledAnyway && { finishReason: { ...ending.finishReason, unified: "stop" } }),
      providerMetadata: { ...ending.providerMetadata, doomstop },
    };
  }
}

/** A call in the final response would get no result, which spoils the history for the next turn. */
function isToolPart(part: { type: string }): boolean {
  return part.type.startsWith("tool-");
}

/** A file's bytes say nothing of its tokens. */
function withoutFiles(_name: string, value: unknown): unknown {
  return asRecord(value).type === "file" ? undefined : value;
}
