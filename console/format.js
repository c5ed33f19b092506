// Numbers, times and lists as people read them.

const LOCALE = "en";
const whole = new Intl.NumberFormat(LOCALE);
const short = new Intl.NumberFormat(LOCALE, { notation: "compact", maximumFractionDigits: 1 });
const calendar = new Intl.DateTimeFormat(LOCALE, {
  dateStyle: "medium",
  timeStyle: "long",
  hourCycle: "h23",
});

/** @type {[symbol: string, name: string, ms: number][]} */
const UNITS = [
  ["w", "week", 604_800_000],
  ["d", "day", 86_400_000],
  ["h", "hour", 3_600_000],
  ["m", "minute", 60_000],
  ["s", "second", 1000],
  ["ms", "millisecond", 1],
];

/** @param {number} value */
export const number = (value) => whole.format(value);

/** @param {number} value */
export const compact = (value) => short.format(value >= 100 ? Math.round(value) : value);

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} time RFC 3339. */
export const dateTime = (time) => calendar.format(new Date(time));

/**
 * A span rounded to the largest unit that fits twice: "90 seconds", "3 hours".
 * @param {number} ms
 */
export function roughly(ms) {
  const [, name, size] = UNITS.slice(1, -2).find((unit) => ms >= 2 * unit[2]) ?? UNITS[4];
  return plural(Math.max(1, Math.round(ms / size)), name);
}

/** @param {string} time RFC 3339. */
export function ago(time) {
  const elapsed = Date.now() - Date.parse(time);
  return elapsed < 60_000 ? "just now" : `${roughly(Math.max(elapsed, 0))} ago`;
}

/**
 * Spells out a rule's duration: "15m" is "15 minutes". Other spellings are left as they are.
 * @param {string | number} duration A bare number is seconds.
 */
export function spelled(duration) {
  const [, count, symbol] = /^(\d+)\s*([a-z]*)$/.exec(String(duration)) ?? [];
  const unit = count && UNITS.find(([known]) => known === (symbol || "s"));
  return unit ? plural(Number(count), unit[1]) : String(duration);
}

/** @param {string | number} window */
export const per = (window) => `per ${spelled(window).replace(/^1 /, "")}`;

/**
 * "a, b or c". A list may hold 100,000 entries, so only the first few are named.
 * @param {string[]} items
 * @param {"and" | "or"} conjunction
 * @param {number} [most]
 */
export function listed(items, conjunction, most = 3) {
  const named = items.slice(0, items.length > most + 1 ? most : undefined);
  if (named.length < items.length) named.push(`${number(items.length - most)} more`);
  const last = named.pop() ?? "";
  return named.length > 0 ? `${named.join(", ")} ${conjunction} ${last}` : last;
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
