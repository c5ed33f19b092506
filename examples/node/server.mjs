// An application behind the middleware: node examples/node/server.mjs
import { createServer } from "node:http";
import { rateLimit } from "./rate-limit.mjs";

const limit = rateLimit({
  url: process.env.RATELIMITD_URL ?? "http://127.0.0.1:8080",
  token: process.env.RATELIMITD_TOKEN,
});

createServer((request, response) => {
  limit(request, response, () => response.end("hello"));
}).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
