// The client that the conformance suite runs: `node driver.js SERVER_URL`.
//
// It writes sidekey's files from the scenario's context, then speaks plain MCP to sidekey. It has
// no OAuth code, so every check that the suite makes is a check of sidekey.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { McpClient, SDK_2, refusedWith } from "../harness/clients.js";
import { scratchDirectory, withScope } from "../harness/scope.js";
import { noteSecrets } from "../harness/leaks/secrets.js";
import { Sidekey } from "../harness/sidekey.js";
import { settingsFor } from "./settings.js";

/** The scenarios in which a correct client gives up, and the reason that sidekey must give. */
const REFUSALS = {
  "auth/iss-normalized": "authorization_failed",
  "auth/iss-supported-missing": "authorization_failed",
  "auth/iss-unexpected": "authorization_failed",
  "auth/iss-wrong-issuer": "authorization_failed",
  "auth/metadata-issuer-mismatch": "authorization_failed",
  "auth/resource-mismatch": "authorization_failed",
  "auth/scope-retry-limit": "insufficient_scope",
};

const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const revision = process.env.MCP_CONFORMANCE_PROTOCOL_VERSION;

// The SDK's server/discover probe hides the error that it was given, so the client skips it.
const discover = { supportedVersions: [revision], capabilities: { tools: {} } };
const prior = revision >= "2026-07-28" ? { kind: "modern", discover } : { kind: "legacy" };

/** The suite's authorization servers approve at once, so following redirects is signing in. */
async function redirectFollower(scope) {
  const path = join(await scratchDirectory(scope), "browser");
  await writeFile(path, '#!/bin/sh\nexec curl -sL -o /dev/null "$1"\n', { mode: 0o700 });
  return path;
}

async function useServer(client, url) {
  await client.connect(url, { prior });
  const { tools } = await client.api.listTools();
  assert.deepEqual(
    tools.map((tool) => tool.name),
    ["test-tool"],
  );
  // One scenario moves to another authorization server after the first call.
  assert.equal(await client.call("test-tool"), "test");
  assert.equal(await client.call("test-tool"), "test");
}

await withScope(async (scope) => {
  noteSecrets(context);
  const { oauth, client } = await settingsFor(scope, scenario, context);
  const sidekey = await Sidekey.install(scope, {
    servers: { suite: { url: process.argv.at(-1), oauth } },
    client,
    browser: await redirectFollower(scope),
  });
  const proxy = await sidekey.serve();
  try {
    const used = useServer(new McpClient(scope, { sdk: SDK_2 }), proxy.url("suite"));
    await (scenario in REFUSALS ? assert.rejects(used, refusedWith(REFUSALS[scenario])) : used);
  } finally {
    console.error(proxy.program.stderr);
  }
});
console.log("driver passed");
