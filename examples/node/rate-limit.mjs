// Middleware for Express, Connect or node:http that asks ratelimitd about each request.
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {import("node:http").IncomingMessage & { originalUrl?: string }} Request */
/** @typedef {import("node:http").ServerResponse} Response */

/**
 * The body of the check. Add `user_id`, `attributes` or `cost` here.
 * @param {Request} request
 */
function describe(request) {
  return {
    ip: request.socket.remoteAddress,
    method: request.method,
    url: request.originalUrl ?? request.url,
    api_key: request.headers["x-api-key"],
  };
}

/**
 * @param {{ url: string, token?: string, timeoutMs?: number }} limiter
 * @returns {(request: Request, response: Response, next: () => void) => Promise<void>}
 */
export function rateLimit({ url, token, timeoutMs = 500 }) {
  const checkUrl = new URL("/check", url);
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});

  /**
   * Gives null when ratelimitd cannot answer. fetch keeps its connections alive.
   * @param {string} check
   */
  async function ask(check) {
    try {
      const signal = AbortSignal.timeout(timeoutMs);
      const answer = await fetch(checkUrl, { method: "POST", headers, body: check, signal });
      const body = await answer.text();
      if (answer.status >= 500) throw new Error(`status ${answer.status}`);
      return { status: answer.status, headers: answer.headers, body };
    } catch (error) {
      console.warn(`ratelimitd is unreachable, allowing the request: ${error}`);
      return null;
    }
  }

  return async (request, response, next) => {
    const answer = await ask(JSON.stringify(describe(request)));
    if (!answer) return next();

    answer.headers.forEach((value, name) => {
      if (name.startsWith("x-ratelimit-") || name === "retry-after") {
        response.setHeader(name, value);
      }
    });
    if (answer.status === 200) {
      const delayMs = JSON.parse(answer.body).delay_ms;
      if (delayMs) await sleep(delayMs);
      next();
    } else if (answer.status === 429) {
      response.writeHead(429, { "content-type": "application/json" }).end(answer.body);
    } else {
      // A wrong token or a bad check must be noticed, not switch the limits off.
      console.error(`ratelimitd refused the check: ${answer.body}`);
      response.writeHead(500).end();
    }
  };
}
