/** One run of the Vercel AI SDK: its steps, and the middleware that sees each model request. */

import type { LanguageModelMiddleware } from "ai";
import type { Asked, OpenCall, Results } from "./calls.js";
import { Stopped } from "./commands.js";
import { asRecord, parse } from "./event.js";
import type { Step } from "./guard.js";
import { History } from "./history.js";
import { readReply } from "./reply.js";
import { noteFailure, Run } from "./run.js";
import { tap } from "./tap.js";
import { guess, neverConnected, type Spend } from "./usage.js";

// The SDK does not export these types by name.
type Wrapped = Parameters<NonNullable<LanguageModelMiddleware["wrapGenerate"]>>[0];
export type Model = Wrapped["model"];
type Prompt = Wrapped["params"]["prompt"];
type Generated = Awaited<ReturnType<Wrapped["doGenerate"]>>;
type Part = Awaited<ReturnType<Wrapped["doStream"]>>["stream"] extends ReadableStream<infer P> ? P : never;
type Ending = Pick<Generated, "usage" | "finishReason" | "providerMetadata">;

/** What has been read of a model's reply. */
class Reply {
  id: string | undefined;
  modelId: string | undefined;
  text = "";
  /** Its characters of every kind. */
  written = 0;
  readonly calls: Asked[] = [];
  /** The names of the tools that the provider ran, once for each call. */
  readonly providerTools: string[] = [];

  read(part: Part | Generated["content"][number]): void {
    if (part.type === "response-metadata") {
      this.id = part.id ?? this.id;
      this.modelId = part.modelId ?? this.modelId;
    } else if (part.type === "tool-call" && part.providerExecuted) {
      this.providerTools.push(part.toolName);
    } else if (part.type === "tool-call") {
      this.calls.push({ id: part.toolCallId, tool: part.toolName, input: part.input });
    } else if ("delta" in part || "text" in part) {
      const piece = "delta" in part ? part.delta : part.text;
      this.written += piece.length;
      this.text += part.type.startsWith("text") ? piece : "";
    }
  }
}

/** A step, or else the stop that has refused it. */
type Leave = Step & { refusal?: Stopped };

/** Whether a call that is about to begin may run. */
interface Decision {
  asked: Asked;
  call?: OpenCall;
  refusal?: unknown;
}

export class AiRun extends Run {
  readonly #history = new History<Prompt[number]>(this.session, {
    resultOf: ({ role, content }) =>
      role === "tool" ? content.find((part) => part.type === "tool-result")?.toolCallId : undefined,
    userMessage: (text) => ({ role: "user", content: [{ type: "text", text }] }),
  });
  readonly #decisions = new Set<Decision>();
  #current: { done: number; step: Promise<Leave> } | undefined;

  /** Begins the step after those that are done. The SDK may prepare one step more than once. */
  step(done: number, results: Results): Promise<Leave> {
    if (this.#current?.done !== done) {
      this.#decisions.clear();
      this.#current = { done, step: this.beginStep(results).catch(refusedStep) };
    }
    return this.#current.step;
  }

  /** Waits for a call's verdict ahead of `execute`, which must return at once whatever its tool does. */
  async decide(asked: Asked): Promise<void> {
    try {
      this.#decisions.add({ asked, call: await this.admit(asked) });
    } catch (refusal) {
      this.#decisions.add({ asked, refusal });
    }
  }

  execute(asked: Asked, tool: () => unknown): unknown {
    const decision = [...this.#decisions].find((one) => one.asked.id === asked.id && one.asked.input === asked.input);
    if (!decision) {
      // The application has called the tool itself, or has replaced the callback that decides.
      return this.admit(asked).then((call) => lastOf(noteFailure(call, tool())));
    }
    this.#decisions.delete(decision);
    if (!decision.call) {
      throw decision.refusal;
    }
    return noteFailure(decision.call, tool());
  }

  middleware(step: Leave): LanguageModelMiddleware {
    const { refusal } = step;
    if (refusal) {
      return {
        specificationVersion: "v3",
        wrapGenerate: () => Promise.reject(refusal),
        wrapStream: async () => ({ stream: this.#refusedStream(refusal) }),
      };
    }
    return {
      specificationVersion: "v3",
      transformParams: async ({ params }) => ({ ...params, prompt: this.#history.prepare(params.prompt, step) }),
      wrapGenerate: (request) => this.#generate(request, step),
      wrapStream: async (request) => {
        const result = await this.#attempt(request, request.doStream);
        return { ...result, stream: this.#watch(result.stream, request, step) };
      },
    };
  }

  async #attempt<T>(request: Wrapped, work: () => PromiseLike<T>): Promise<T> {
    const sent = !request.params.abortSignal?.aborted;
    try {
      return await work();
    } catch (error) {
      const { statusCode, responseBody } = asRecord(error);
      const body = parse(String(responseBody));
      if (typeof statusCode === "number" && statusCode >= 400) {
        this.refusedByProvider(statusCode, body);
      } else if (sent && !neverConnected(error)) {
        const { usage } = readReply(body, {}); // of a reply that the SDK could not read
        this.#charge(request, new Reply(), usage ? { usage } : undefined);
      }
      // The SDK may try again, so the session is not ended.
      await this.drain();
      throw error;
    }
  }

  async #generate(request: Wrapped, step: Step): Promise<Generated> {
    const result = await this.#attempt(request, request.doGenerate);
    const reply = new Reply();
    reply.id = result.response?.id;
    reply.modelId = result.response?.modelId;
    for (const part of result.content) {
      reply.read(part);
    }
    this.#record(request, reply, result, step);
    if (!step.final) {
      return result;
    }
    return { ...this.#withReason(result), content: result.content.filter((part) => !isToolPart(part)) };
  }

  #watch(stream: ReadableStream<Part>, request: Wrapped, step: Step): ReadableStream<Part> {
    const reply = new Reply();
    let finished = false;
    return tap(stream, {
      each: async (part) => {
        reply.read(part);
        if (part.type === "finish") {
          finished = true;
          this.#record(request, reply, part, step);
          // The SDK gives out a run's text before it calls onFinish, and the caller may exit with it.
          if (step.final || part.finishReason.unified !== "tool-calls") {
            await this.drain();
          }
        }
        return step.final ? this.#inFinalResponse(part, reply) : [part];
      },
      // A stream that was cut short is billed all the same.
      end: async () => {
        if (!finished) {
          this.#charge(request, reply, undefined);
          await this.drain();
        }
      },
    });
  }

  #record(request: Wrapped, reply: Reply, { usage, providerMetadata = {} }: Ending, step: Step): void {
    const { raw, ...tokens } = usage;
    const reported = usage.inputTokens.total || usage.outputTokens.total;
    const cost = {
      usage: raw ?? tokens,
      serviceTier: providerMetadata[providerOf(request.model)]?.serviceTier?.toString(),
      costUsd: Number(providerMetadata.gateway?.cost ?? Number.NaN),
    };
    this.#charge(request, reply, reported || cost.costUsd >= 0 ? cost : undefined);
    this.session.text(reply.text);
    if (!step.final) {
      this.calls.announce(reply.calls);
      this.rememberCalls(reply.calls);
    }
  }

  /** Without a reported cost, the charge is an estimate. */
  #charge({ model, params }: Wrapped, reply: Reply, reported: Spend | undefined): void {
    const searches = (kind: string): number => {
      const tools = params.tools?.filter((tool) => tool.type === "provider" && tool.id.includes(kind)) ?? [];
      return reply.providerTools.filter((name) => tools.some((tool) => tool.name === name)).length;
    };
    this.charge({
      ...(reported ?? guess(JSON.stringify([params.prompt, params.tools], withoutFiles).length, reply.written)),
      provider: providerOf(model),
      model: reply.modelId || model.modelId,
      responseId: reply.id,
      webSearches: searches("web_search"),
      fileSearches: searches("file_search"),
    });
  }

  /** A UI stream has no metadata of a step, and hides the words of an error. So the text carries the reason. */
  #inFinalResponse(part: Part, reply: Reply): Part[] {
    if (part.type === "finish") {
      return [...(reply.text ? [] : this.#stopAsText()), this.#withReason(part)];
    }
    if (part.type === "text-start" || part.type === "text-delta" || part.type === "text-end") {
      return [{ ...part, providerMetadata: { ...part.providerMetadata, doomstop: this.#reason } }];
    }
    return isToolPart(part) ? [] : [part];
  }

  #stopAsText(): Part[] {
    const text = { id: "doomstop", providerMetadata: { doomstop: this.#reason } };
    return [
      { ...text, type: "text-start" },
      { ...text, type: "text-delta", delta: this.#reason.notice },
      { ...text, type: "text-end" },
    ];
  }

  #refusedStream(refusal: Stopped): ReadableStream<Part> {
    const ending = { usage: { inputTokens: {}, outputTokens: {} }, finishReason: { unified: "error" } } as Ending;
    const parts: Part[] = [
      { type: "stream-start", warnings: [] },
      ...this.#stopAsText(),
      { type: "error", error: refusal },
      { type: "finish", ...this.#withReason(ending) },
    ];
    return new ReadableStream({
      start(controller) {
        for (const part of parts) {
          controller.enqueue(part);
        }
        controller.close();
      },
    });
  }

  get #reason(): { reason: string; message: string; notice: string } {
    const { reason = "", notice = "", command } = this.session.stopped ?? {};
    return { reason, message: command?.message ?? "", notice };
  }

  #withReason<T extends Ending>(ending: T): T {
    const calledAnyway = ending.finishReason.unified === "tool-calls";
    return {
      ...ending,
      ...(calledAnyway && { finishReason: { ...ending.finishReason, unified: "stop" } }),
      providerMetadata: { ...ending.providerMetadata, doomstop: this.#reason },
    };
  }
}

/** A stop is raised by the step's model, since only that can put it in a stream. */
function refusedStep(error: unknown): Leave {
  if (!(error instanceof Stopped)) {
    throw error;
  }
  return { number: 0, final: false, refusal: error };
}

function providerOf(model: Model): string {
  return model.provider.split(".")[0] ?? "";
}

/** Of an async iterable, the last value is a tool's output. */
async function lastOf(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in asRecord(result))) {
    return result;
  }
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) {
    last = value;
  }
  return last;
}

/** A call in the final response would get no result, which spoils the history for the next turn. */
function isToolPart(part: { type: string }): boolean {
  return part.type.startsWith("tool-");
}

/** A file's bytes say nothing of its tokens. */
function withoutFiles(_name: string, value: unknown): unknown {
  return asRecord(value).type === "file" ? undefined : value;
}
