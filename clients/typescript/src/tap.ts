/** Watches a stream as it is read. */
export interface Tap<Part> {
  /** Returns what to pass on in a part's place. */
  each(part: Part): Part[] | Promise<Part[]>;
  /** Is called once, however the stream ends. */
  end(): Promise<void>;
}

export function tap<Part>(source: ReadableStream<Part>, watcher: Tap<Part>): ReadableStream<Part> {
  const reader = source.getReader();
  let ending: Promise<void> | undefined;
  const end = (): Promise<void> => {
    ending ??= watcher.end();
    return ending;
  };
  return new ReadableStream({
    async pull(controller) {
      try {
        let parts: Part[] = [];
        while (parts.length === 0) {
          const next = await reader.read();
          if (next.done) {
            await end();
            return controller.close();
          }
          parts = await watcher.each(next.value);
        }
        for (const part of parts) {
          controller.enqueue(part);
        }
      } catch (error) {
        await end();
        throw error;
      }
    },
    async cancel(reason) {
      await Promise.all([end(), reader.cancel(reason)]);
    },
  });
}
