/** One run of OpenRouter's agent SDK, seen on the wire, where it speaks the Responses API. */

import type { Result } from "./calls.js";
import { asRecord, type Fields, parse } from "./event.js";
import type { Step } from "./guard.js";
import { History } from "./history.js";
import { readReply } from "./reply.js";
import { Run } from "./run.js";
import { type Tap, tap } from "./tap.js";
import { guess, neverConnected } from "./usage.js";

const LAST_EVENTS = ["response.completed", "response.incomplete", "response.failed"];

/** A request as it goes out. */
export interface Exchange {
  request: Request;
  step: Step;
  model: string;
  size: number;
}

export class OpenRouterRun extends Run {
  readonly #history = new History<Fields>(this.session, {
    resultOf: (item) => (item.type === "function_call_output" ? String(item.call_id) : undefined),
    userMessage: (content) => ({ role: "user", content }),
  });

  /** Begins a step, and changes its request as the step says. */
  async prepare(request: Request): Promise<Exchange> {
    const body = asRecord(await request.json());
    const input = Array.isArray(body.input) ? body.input.map(asRecord) : [{ role: "user", content: body.input }];
    const step = await this.beginStep(lastResults(input));

    if (step.final && body.tools) {
      body.tool_choice = "none";
    }
    body.model = step.model ?? body.model;
    body.input &&= this.#history.prepare(input, step);
    const text = JSON.stringify(body);
    return { request: new Request(request, { body: text }), step, model: String(body.model ?? ""), size: text.length };
  }

  /** Reports a request that got no response, as when it was cancelled. */
  async failed({ size, model }: Exchange, error: unknown): Promise<void> {
    if (!neverConnected(error)) {
      this.charge({ ...guess(size, 0), provider: "openrouter", model });
    }
    await this.drain();
  }

  /** Returns a response that reports itself as it is read. */
  async watch(exchange: Exchange, response: Response): Promise<Response> {
    if (!response.ok || !response.body) {
      this.refusedByProvider(response.status, parse(await response.clone().text()));
      await this.finish();
      return response;
    }
    if (!response.headers.get("Content-Type")?.startsWith("text/event-stream")) {
      const reply = await this.#record(exchange, asRecord(await response.json()));
      return new Response(JSON.stringify(reply), response);
    }
    const events = tap(response.body.pipeThrough(new TextDecoderStream()), this.#streamWatcher(exchange));
    return new Response(events.pipeThrough(new TextEncoderStream()), response);
  }

  #streamWatcher(exchange: Exchange): Tap<string> {
    let rest = "";
    let written = 0;
    let finished = false;
    const read = async (line: string): Promise<string> => {
      const event = line.startsWith("data:") ? asRecord(parse(line.slice("data:".length))) : {};
      written += typeof event.delta === "string" ? event.delta.length : 0;
      if (!LAST_EVENTS.includes(String(event.type))) {
        return line;
      }
      finished = true;
      return `data: ${JSON.stringify({ ...event, response: await this.#record(exchange, asRecord(event.response)) })}`;
    };
    return {
      each: async (chunk) => {
        const lines = chunk.split("\n");
        lines[0] = rest + lines[0];
        rest = lines.pop() ?? "";
        const passed: string[] = [];
        for (const line of lines) {
          passed.push(`${await read(line)}\n`);
        }
        return passed;
      },
      // A stream that was cut short is billed all the same.
      end: async () => {
        if (!finished) {
          this.charge({ ...guess(exchange.size, written), provider: "openrouter", model: exchange.model });
          await this.finish();
        }
      },
    };
  }

  /** Reports a reply, and returns it as the SDK should see it. */
  async #record({ step, model, size }: Exchange, reply: Fields): Promise<Fields> {
    const output = Array.isArray(reply.output) ? reply.output.map(asRecord) : [];
    const spend = readReply(reply, { provider: "openrouter", model });
    this.charge(spend.estimated ? { ...spend, ...guess(size, JSON.stringify(output).length) } : spend);
    const parts = output.flatMap((item) => (item.type === "message" ? item.content : [])).map(asRecord);
    this.session.text(parts.map((part) => part.text ?? "").join(""));

    const isCall = (item: Fields): boolean => item.type === "function_call";
    const items = step.final ? [] : output.filter(isCall);
    const calls = items.map((item) => ({ id: String(item.call_id), tool: String(item.name), input: item.arguments }));
    this.calls.announce(calls);
    this.rememberCalls(calls);
    if (calls.length === 0) {
      await this.finish();
    }
    if (!step.final) {
      return reply;
    }
    // A call in the final response would get no result, which spoils the history for the next turn.
    const { reason, notice } = this.session.stopped ?? {};
    const metadata = { ...asRecord(reply.metadata), doomstop_reason: reason, doomstop_notice: notice };
    return { ...reply, metadata, output: output.filter((item) => !isCall(item)) };
  }
}

/** Returns the results with which a history ends. The SDK writes a failure as {"error": …}. */
function lastResults(input: Fields[]): Map<string, Result> {
  const items = input.slice(input.findLastIndex((item) => item.type !== "function_call_output") + 1);
  const failed = (output: unknown): boolean => typeof output === "string" && output.startsWith('{"error":"');
  return new Map(items.map(({ call_id, output }) => [String(call_id), { output, failed: failed(output) }]));
}
