// sidekey's other paths, between the official SDK's clients and servers, and its commands.

import assert from "node:assert/strict";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { FRONTS, McpClient, SDK_2_MODERN } from "../../interop/harness/clients.js";
import { sendJson } from "../../interop/harness/http.js";
import { defer } from "../../interop/harness/scope.js";
import { Company } from "../../interop/peers/company.js";
import { DpopVerifier } from "../../interop/peers/dpop.js";
import { startEverything } from "../../interop/peers/everything.js";
import { cpuMicroseconds, pin } from "../kernel.js";
import { policyFlags } from "../proxies.js";

const SIZES = { "100 bytes": [100, 300], "1 MB": [1 << 20, 50] };
const [TOOL_COUNTS, SERVER_COUNTS, ROUNDS] = [[50, 5000], [1, 1000], 3];

const CLIENTS = Object.fromEntries(FRONTS.map((front) => [front, { front }]));
const MODERN_CLIENTS = {
  "2026-07-28 http": { front: "http", sdk: SDK_2_MODERN },
  "2026-07-28 stdio": { front: "stdio", sdk: SDK_2_MODERN },
};
const MODERN_SERVER = "2026-07-28 only";

const everything = (mode, path) => async (scope) => ({
  options: { handler: await startEverything(scope, mode), path },
  echo: (text) => [{ message: text }, `Echo: ${text}`],
});
const toolServer = (options) => () => ({ options, echo: (text) => [{ text }, text] });

const LINKS = {
  "Streamable HTTP": everything("streamableHttp", "/mcp"),
  "HTTP+SSE": everything("sse", "/sse"),
  [MODERN_SERVER]: toolServer({ modernOnly: true }),
};

/** Connects a client, and gives a way to learn sidekey's CPU time for each run of a step. */
async function connect(scope, core, { front, sdk }, options, flags = []) {
  const company = await Company.found(scope);
  const { guard, authority } = await company.addServer("it", options);
  const sidekey = Object.assign(await company.install(), { logLevel: "info", options: flags });
  const client = await new McpClient(scope, { sdk }).through(sidekey, "it", front);
  const { pid } = sidekey.latest.child;
  pin(pid, [core]);
  async function cpuOf(times, step) {
    await step();
    const before = cpuMicroseconds(pid);
    for (let done = 0; done < times; done++, guard.admitted.length = 0) await step();
    return (cpuMicroseconds(pid) - before) / times;
  }
  return { client, cpuOf, authority };
}

const echoing =
  (core, kind, link, [bytes, times], beforeEach) =>
  async (scope) => {
    const { options, echo } = await link(scope);
    const { client, cpuOf, authority } = await connect(scope, core, kind, options);
    const [args, expected] = echo("x".repeat(bytes));
    return cpuOf(times, async () => {
      await beforeEach?.(authority);
      assert.ok((await client.call("echo", args)) === expected);
    });
  };

const kindOf = ({ method, url }) =>
  url.includes("/.well-known/") ? "metadata" : url.endsWith("/token") ? "token" : method;

/** Counts some of what sidekey sends, to any peer, between a 401 and the call's result. */
const recovering = (core, counts) => async (scope) => {
  const [channel, known, sent] = ["http.server.request.start", new WeakSet(), []];
  function note({ request, socket }) {
    if (request.headers["user-agent"]?.startsWith("sidekey/")) {
      sent.push({ kind: kindOf(request), warm: known.has(socket) });
    }
    known.add(socket);
  }
  subscribe(channel, note);
  defer(scope, () => unsubscribe(channel, note));
  const { client, authority } = await connect(scope, core, CLIENTS.http, {});
  await client.call("echo", { text: "warm" });
  await authority.revokeAccessTokens();
  sent.length = 0;
  assert.equal(await client.call("echo", { text: "again" }), "again");
  assert.ok(sent.length > 1, "the revoked token was not refused");
  return sent.slice(1).filter(counts).length;
};

const RECOVERY = {
  "Requests to recover from a 401": () => true,
  "Of those, metadata reads": ({ kind }) => kind === "metadata",
  "Token requests": ({ kind }) => kind === "token",
  Replays: ({ kind }) => kind === "POST",
  "Those on a new connection": ({ warm }) => !warm,
};

const listsTools = (length) => (request, response, message) => {
  if (message?.id === undefined) return response.writeHead(message ? 202 : 405).end();
  const tools = Array.from({ length }, (_, index) => ({
    name: `${index % 2 ? "search" : "other"}_${index}`,
    description: "Finds what matches, and says where it was found. ".repeat(4),
    inputSchema: { type: "object", properties: { text: { type: "string" } } },
  }));
  const serverInfo = { name: "many", version: "1" };
  const greeting = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
  const result = message.method === "initialize" ? greeting : { tools };
  sendJson(response, 200, { jsonrpc: "2.0", id: message.id, result });
};

const filtering = (core, count) => async (scope) => {
  const flags = await policyFlags(scope, 200);
  const { client, cpuOf } = await connect(
    scope,
    core,
    CLIENTS.http,
    { handler: listsTools(count) },
    flags,
  );
  return cpuOf(30, async () =>
    assert.equal((await client.api.listTools()).tools.length, count / 2),
  );
};

const withServers = (count, command) => async (scope) => {
  const company = await Company.found(scope);
  const { entry } = await company.addServer("it");
  for (let index = 1; index < count; index++) company.servers[`server-${index}`] = entry;
  const sidekey = Object.assign(await company.install(), { logLevel: "info" });
  const started = performance.now();
  await command(sidekey, count);
  return performance.now() - started;
};

/**
 * @param {import("../main.js").Bench} bench
 * @returns {import("../table.js").Row[]}
 */
export function pathRows({ core }) {
  const echoes = (name, title, client, link) =>
    Object.entries(SIZES).map(([label, size]) => [
      name,
      `CPU µs to echo ${label}${title}`,
      echoing(core, client, link, size),
    ]);
  const pairs = Object.entries(LINKS).flatMap(([server, link]) =>
    Object.entries({ ...CLIENTS, ...(server === MODERN_SERVER && MODERN_CLIENTS) }).flatMap(
      ([name, client]) => echoes("pairs", `: ${name} client, ${server} server`, client, link),
    ),
  );
  const dpop = (scope) => toolServer({ dpop: new DpopVerifier() })(scope);
  const revoke = (authority) => authority.revokeAccessTokens();
  const serve = (sidekey) => sidekey.serve();
  const status = async (sidekey, count) =>
    assert.equal((await sidekey.status()).servers.length, count);
  return [
    ...pairs,
    ...echoes("rest", " with DPoP", CLIENTS.http, dpop),
    [
      "rest",
      "CPU µs for a call on a revoked token",
      echoing(core, CLIENTS.http, toolServer(), [100, 30], revoke),
    ],
    ...Object.entries(RECOVERY).map(([title, counts]) => ["rest", title, recovering(core, counts)]),
    ...TOOL_COUNTS.map((count) => [
      "rest",
      `CPU µs to filter a list of ${count} tools by 200 rules`,
      filtering(core, count),
    ]),
    ...SERVER_COUNTS.flatMap((count) => [
      ["rest", `ms until serve listens, ${count} configured`, withServers(count, serve)],
      ["rest", `ms for status, ${count} configured`, withServers(count, status)],
    ]),
  ].map(([name, title, sample]) => ({
    name,
    title,
    samples: { sidekey: sample },
    rounds: name === "pairs" ? 1 : ROUNDS,
  }));
}
