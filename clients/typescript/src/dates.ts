const TIMESTAMP = /(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(?::\d\d(?:[.,]\d+)?)?(Z|[+-]\d\d:\d\d)?/g;
const ABOUT_NOW_MS = 10 * 60_000;
// A time with no zone may be the present anywhere on earth.
const ABOUT_NOW_IN_ANY_ZONE_MS = 15 * 60 * 60_000;

/**
 * Returns the minutes that a text names and that are not about now. The mask hides every timestamp,
 * as a detail of the run. One of another time is part of the answer.
 */
export function datesIn(text: string): string {
  const others: string[] = [];
  for (const [, day, minute, zone] of text.matchAll(TIMESTAMP)) {
    const distance = Math.abs(Date.parse(`${day}T${minute}${zone ?? "Z"}`) - Date.now());
    if (distance > (zone ? ABOUT_NOW_MS : ABOUT_NOW_IN_ANY_ZONE_MS)) {
      others.push(`${day} ${minute}`);
    }
  }
  return others.join(" ");
}
