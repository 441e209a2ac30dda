/** Watches a stream. */
export interface Tap<Part> {
  /** Returns what to pass on in a part's place. */
  each(part: Part): Part[] | Promise<Part[]>;
  /** Is called once, however the stream ends. */
  end(): Promise<void>;
}

/**
 * Reads the source to its end, at its own pace. A reader that just walks away tells nobody, and the
 * provider goes on writing and billing.
 */
export function tap<Part>(source: ReadableStream<Part>, watcher: Tap<Part>): ReadableStream<Part> {
  const reader = source.getReader();
  const unread: Part[] = [];
  let ending: { error?: unknown } | undefined;
  let cancelled = false;
  let wake = (): void => {};

  const pump = async (): Promise<void> => {
    try {
      for (let next = await reader.read(); !next.done; next = await reader.read()) {
        unread.push(...(await watcher.each(next.value)));
        wake();
      }
    } finally {
      await watcher.end();
    }
  };
  const end = (how: { error?: unknown }): void => {
    ending = how;
    wake();
  };
  const pumped = pump().then(
    () => end({}),
    (error: unknown) => end({ error }),
  );

  return new ReadableStream(
    {
      async pull(controller) {
        while (unread.length === 0 && !ending) {
          await new Promise<void>((resolve) => {
            wake = resolve;
          });
        }
        if (cancelled) {
          return;
        }
        if (unread.length > 0) {
          for (const part of unread.splice(0)) {
            controller.enqueue(part);
          }
        } else if (ending && "error" in ending) {
          controller.error(ending.error);
        } else {
          controller.close();
        }
      },
      async cancel(reason) {
        cancelled = true;
        await Promise.allSettled([reader.cancel(reason), pumped]);
      },
    },
    // Pulled only once all has been read, since an error would drop what is queued.
    { highWaterMark: 0 },
  );
}
