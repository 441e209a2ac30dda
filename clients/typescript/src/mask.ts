/** Hides a run's own details in an output. events/testdata/README.md defines it, and masks.json holds it to that. */

const MAX_IDS = 4; // more different ids than this are data

const raw = String.raw;

/** Spells a pattern of plain words in either case. Node 20 lacks (?i:). */
function anyCase(words: string): string {
  return words.replace(/[a-z]/g, (letter) => `[${letter}${letter.toUpperCase()}]`);
}

const ID_SEPARATOR = raw`\\?["']?[:=] ?\\?["']?`;
const ID_KINDS = "process|chunk|message|msg|request|response|trace|call|tool_use|session|invocation|execution";

// Each alternative ends in its one group, which is the id.
const ID = new RegExp(
  [
    raw`(?:(?<![A-Za-z])${anyCase("p?pid")}|${anyCase("pgid")}|Pid)(?: |${ID_SEPARATOR})(\d{1,128})`,
    raw`${anyCase(`(?:${ID_KINDS})[-_ ]?id`)}(?: <?(?=[A-Za-z_.@-]{0,127}\d)|${ID_SEPARATOR}<?)([\w.@-]{1,128})`,
    raw`(?<!\w)${anyCase("msg")}[-_](?=[A-Za-z]{0,127}\d)([A-Za-z0-9]{6,128})`,
    raw`(?<!\w)${anyCase("process")} (\d{4,128})`,
    " at 0x([0-9A-Fa-f]{6,128})",
  ].join("|"),
  "g",
);

const ZONE = raw`(?:[.,]\d+)?(?:[+-](?:\d\d:\d\d|\d{4})|Z)?`;
const UNIT = raw`(?:\xc2\xb5s|[num]?s|msec|secs?|(?:milli)?seconds?|mins?|minutes?)(?!\w)`;
const TIME = [
  raw`\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d(?::\d\d)?${ZONE}`,
  raw`\d\d?:\d\d:\d\d${ZONE}`,
  raw`\d+(?:h\d+)?(?:m\d+)?(?:\.\d+)? ?${UNIT}`,
].join("|");
const SEPARATOR = `["']?[:=] ?["']?`;
const TIME_LABEL = anyCase('(?:(?:duration|elapsed|latency|time)(?:ms)?|took|timestamp|_ms|_seconds|_at|[" ]ts)');
const REQUEST_LEAD = raw`${anyCase("req[-_]|request id |request ")}(?!\d{1,128}(?![\w-])|\d{128}(?!\d))`;

// An alternative's group, if it has one, is the label that stays.
const DETAIL = new RegExp(
  [
    raw`(?<!\w)(?:${TIME})`,
    raw`(${anyCase("(?:request|req|trace|correlation|span)[-_ ]?id")}${SEPARATOR})\w[\w-]{0,127}`,
    raw`(${TIME_LABEL}${SEPARATOR})(?:${TIME}|\d+(?!\d)(?:\.\d+(?!\d)|(?!\.\d))(?![-/:]))`,
    raw`(?<!\w)(${REQUEST_LEAD})(?=[A-Za-z_-]{0,127}\d)[\w-]{6,128}`,
  ].join("|"),
  "g",
);

/** Replaces each id, timestamp and duration in UTF-8 bytes with "#". */
export function mask(bytes: string): string {
  return maskIds(bytes).replace(DETAIL, "$1$2$3#");
}

function maskIds(bytes: string): string {
  const ids = new Set<string>();
  const masked = bytes.replace(ID, (match: string, ...groups: (string | undefined)[]) => {
    const id = groups.find((group) => group !== undefined) ?? "";
    ids.add(id);
    return `${match.slice(0, -id.length)}#`;
  });
  return ids.size > MAX_IDS ? bytes : masked;
}
