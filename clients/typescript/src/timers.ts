/** Timers that never keep a process alive for longer than its work needs. */

export type Timer = ReturnType<typeof setTimeout>;

// A longer delay overflows, and fires at once.
const MAX_DELAY_MS = 2 ** 31 - 1;

/** Lets Node exit before a timer fires. Other runtimes have no such method, and no such need. */
export function unref(timer: Timer): Timer {
  (timer as { unref?: () => void }).unref?.();
  return timer;
}

/** Gives a promise's value, or undefined if it takes too long. */
export async function within<T>(ms: number, promise: Promise<T>): Promise<T | undefined> {
  let timer: Timer | undefined;
  const timeout = new Promise<undefined>((resolve) => {
    timer = setTimeout(() => resolve(undefined), Math.min(ms, MAX_DELAY_MS));
  });
  try {
    return await Promise.race([promise, timeout]);
  } finally {
    clearTimeout(timer);
  }
}
