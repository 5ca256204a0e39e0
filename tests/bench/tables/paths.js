// sidekey's other paths, between the official SDK's clients and servers, and its commands.

import assert from "node:assert/strict";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { FRONTS, McpClient } from "../../interop/harness/clients.js";
import { sendJson } from "../../interop/harness/http.js";
import { defer } from "../../interop/harness/scope.js";
import { Company } from "../../interop/peers/company.js";
import { DpopVerifier } from "../../interop/peers/dpop.js";
import { startEverything } from "../../interop/peers/everything.js";
import { cpuMicroseconds, pin } from "../kernel.js";
import { policyFlags } from "../proxies.js";

const SIZES = { "100 bytes": [100, 300], "1 MB": [1 << 20, 50] };
const [TOOLS, SERVERS, ROUNDS] = [5000, 1000, 3];

const everything = (mode, path) => async (scope) => ({
  options: { handler: await startEverything(scope, mode), path },
  echo: (text) => [{ message: text }, `Echo: ${text}`],
});
const toolServer = (options) => () => ({ options, echo: (text) => [{ text }, text] });

const LINKS = {
  "Streamable HTTP": everything("streamableHttp", "/mcp"),
  "HTTP+SSE": everything("sse", "/sse"),
  "2026-07-28 only": toolServer({ modernOnly: true }),
};

/** Connects a client, and gives a way to learn sidekey's CPU time for each run of a step. */
async function connect(scope, core, front, options, flags = []) {
  const company = await Company.found(scope);
  const { guard, authority } = await company.addServer("it", options);
  const sidekey = Object.assign(await company.install(), { logLevel: "info", options: flags });
  const client = await new McpClient(scope).through(sidekey, "it", front);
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
  (core, front, link, [bytes, times], beforeEach) =>
  async (scope) => {
    const { options, echo } = await link(scope);
    const { client, cpuOf, authority } = await connect(scope, core, front, options);
    const [args, expected] = echo("x".repeat(bytes));
    return cpuOf(times, async () => {
      await beforeEach?.(authority);
      assert.ok((await client.call("echo", args)) === expected);
    });
  };

/** Counts what sidekey sends, to any peer, between a 401 and the call's result. */
const recovering = (core, count) => async (scope) => {
  const [channel, known, sent] = ["http.server.request.start", new WeakSet(), []];
  function note({ request, socket }) {
    if (request.headers["user-agent"]?.startsWith("sidekey/")) sent.push(known.has(socket));
    known.add(socket);
  }
  subscribe(channel, note);
  defer(scope, () => unsubscribe(channel, note));
  const { client, authority } = await connect(scope, core, "http", {});
  await client.call("echo", { text: "warm" });
  await authority.revokeAccessTokens();
  sent.length = 0;
  assert.equal(await client.call("echo", { text: "again" }), "again");
  return count(sent.slice(1));
};

function listsManyTools(request, response, message) {
  if (message?.id === undefined) return response.writeHead(message ? 202 : 405).end();
  const tools = Array.from({ length: TOOLS }, (_, index) => ({
    name: `${index % 2 ? "search" : "other"}_${index}`,
    description: "Finds what matches, and says where it was found. ".repeat(4),
    inputSchema: { type: "object", properties: { text: { type: "string" } } },
  }));
  const serverInfo = { name: "many", version: "1" };
  const greeting = { protocolVersion: "2025-11-25", capabilities: { tools: {} }, serverInfo };
  const result = message.method === "initialize" ? greeting : { tools };
  sendJson(response, 200, { jsonrpc: "2.0", id: message.id, result });
}

const filtering = (core) => async (scope) => {
  const flags = await policyFlags(scope, 200);
  const { client, cpuOf } = await connect(scope, core, "http", { handler: listsManyTools }, flags);
  return cpuOf(30, async () =>
    assert.equal((await client.api.listTools()).tools.length, TOOLS / 2),
  );
};

const withManyServers = (command) => async (scope) => {
  const company = await Company.found(scope);
  const { entry } = await company.addServer("it");
  for (let index = 1; index < SERVERS; index++) company.servers[`server-${index}`] = entry;
  const sidekey = Object.assign(await company.install(), { logLevel: "info" });
  const started = performance.now();
  await command(sidekey);
  return performance.now() - started;
};

/**
 * @param {import("../main.js").Bench} bench
 * @returns {import("../table.js").Row[]}
 */
export function pathRows({ core }) {
  const small = SIZES["100 bytes"];
  const pairs = Object.entries(LINKS).flatMap(([name, link]) =>
    FRONTS.flatMap((front) =>
      Object.entries(SIZES).map(([label, size]) => [
        "pairs",
        `CPU µs to echo ${label}: ${front} client, ${name} server`,
        echoing(core, front, link, size),
      ]),
    ),
  );
  const dpop = (scope) => toolServer({ dpop: new DpopVerifier() })(scope);
  const revoke = (authority) => authority.revokeAccessTokens();
  const status = async (sidekey) => assert.equal((await sidekey.status()).servers.length, SERVERS);
  return [
    ...pairs,
    ["rest", "CPU µs to echo 100 bytes with DPoP", echoing(core, "http", dpop, small)],
    [
      "rest",
      "CPU µs for a call on a revoked token",
      echoing(core, "http", toolServer(), [100, 30], revoke),
    ],
    ["rest", "Requests to recover from a 401", recovering(core, (sent) => sent.length)],
    [
      "rest",
      "Those on a new connection",
      recovering(core, (sent) => sent.filter((warm) => !warm).length),
    ],
    ["rest", `CPU µs to filter a list of ${TOOLS} tools by 200 rules`, filtering(core)],
    ["rest", `ms until serve listens, ${SERVERS} servers`, withManyServers((it) => it.serve())],
    ["rest", `ms for status, ${SERVERS} servers`, withManyServers(status)],
  ].map(([name, title, sample]) => ({
    name,
    title,
    samples: { sidekey: sample },
    rounds: name === "pairs" ? 1 : ROUNDS,
  }));
}
