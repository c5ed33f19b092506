// Polls the instance's status for as long as the console is open, so the charts keep their past
// while other pages are shown.

/** @import { Counts, Status } from "./types.js" */
import { getStatus } from "./api.js";

const INTERVAL_MS = 1000;
/** Beyond this, two readings' uptimes cannot come from one run of one instance. */
const UPTIME_TOLERANCE_MS = 3000;
export const HISTORY_MS = 120_000;

/** @typedef {{from: number, to: number, rates: Counts}} Sample Checks per second over a span. */

const events = new EventTarget();

/** @type {{status: Status, at: number}} */
let reading;

/** @type {Sample[]} */
export const samples = [];

export const currentStatus = () => reading.status;

/** @param {Status} status */
function record(status) {
  const previous = reading;
  reading = { status, at: Date.now() };
  if (!previous) return;
  const elapsed = status.uptime_ms - previous.status.uptime_ms;
  const drift = Math.abs(elapsed - (reading.at - previous.at));
  if (elapsed <= 0 || drift > UPTIME_TOLERANCE_MS) return;
  const rates = { ...status.checks };
  for (const name of /** @type {(keyof Counts)[]} */ (Object.keys(rates))) {
    rates[name] = (Math.max(0, rates[name] - previous.status.checks[name]) * 1000) / elapsed;
  }
  samples.push({ from: previous.at, to: reading.at, rates });
  while (samples[0].to < reading.at - HISTORY_MS) samples.shift();
}

/**
 * @param {Status} first
 * @param {(error: unknown) => void} report Told of every poll: the error, or null if it worked.
 */
export async function startPulse(first, report) {
  record(first);
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, INTERVAL_MS));
    try {
      record(await getStatus());
      report(null);
      events.dispatchEvent(new Event("status"));
    } catch (error) {
      report(error);
    }
  }
}

/**
 * @param {(status: Status) => void} listener
 * @param {AbortSignal} signal
 */
export function onStatus(listener, signal) {
  events.addEventListener("status", () => listener(reading.status), { signal });
}

/**
 * Reloads a page's data when anyone changes a rule. A reload that fails is tried again.
 * @param {() => Promise<unknown>} reload
 * @param {AbortSignal} signal
 */
export function onRulesChanged(reload, signal) {
  let seen = currentStatus().rules.revision;
  let reloading = false;
  onStatus(async ({ rules }) => {
    if (reloading || rules.revision === seen) return;
    reloading = true;
    seen = await reload().then(
      () => rules.revision,
      () => seen,
    );
    reloading = false;
  }, signal);
}
