// The ways in and out: TLS, a Unix socket, a corporate proxy, and shutting down.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { McpClient, refusedWith } from "../harness/clients.js";
import { accepts } from "../harness/http.js";
import { Person } from "../harness/person.js";
import { createAuthority } from "../harness/pki.js";
import { startTinyproxy } from "../harness/daemons/tinyproxy.js";
import { unixFetch } from "../harness/unix-fetch.js";
import { until } from "../harness/until.js";
import { Company, EMPLOYEE } from "../peers/company.js";

async function behindTls(t, certifiedName, { trusted }) {
  const pki = await createAuthority(t);
  const site = { tls: await pki.issue(certifiedName) };
  const company = await Company.found(t, { site });
  const { guard } = await company.addServer("wiki", { site, authority: { site } });
  const network = trusted ? { caFile: pki.caFile } : {};
  return { guard, sidekey: await company.install({ client: { network } }) };
}

test("the IdP, the authorization server and the MCP server behind a private CA", async (t) => {
  const { sidekey } = await behindTls(t, "127.0.0.1", { trusted: true });
  const client = await new McpClient(t).through(sidekey, "wiki");
  assert.equal(await client.call("whoami"), EMPLOYEE);
});

for (const [fault, name, trusted] of [
  ["from a CA that is not configured", "127.0.0.1", false],
  ["for another name", "elsewhere.test", true],
]) {
  test(`nothing is sent to a server with a certificate ${fault}`, async (t) => {
    const { sidekey, guard } = await behindTls(t, name, { trusted });
    const connecting = new McpClient(t).through(sidekey, "wiki");
    await assert.rejects(connecting, refusedWith("upstream_unreachable"));
    assert.deepEqual([...guard.refused, ...guard.admitted], []);
  });
}

test("a client on a Unix socket", async (t) => {
  const company = await Company.found(t);
  await company.addServer("wiki");
  const sidekey = await company.install();
  const socketPath = join(sidekey.home, "mcp.sock");
  await sidekey.serve(`unix:${socketPath}`);

  const fetch = unixFetch(socketPath);
  const client = await new McpClient(t).connect("http://localhost/wiki/mcp", { fetch });
  assert.equal(await client.call("whoami"), EMPLOYEE);
});

test("a whole EMA run through a CONNECT proxy, with a private CA", async (t) => {
  const names = ["idp.corp.test", "auth.corp.test", "wiki.corp.test"];
  const pki = await createAuthority(t);
  const tinyproxy = await startTinyproxy(t, names);
  const [idp, auth, wiki] = await Promise.all(
    names.map(async (hostname) => ({ hostname, tls: await pki.issue(hostname) })),
  );
  const person = await Person.arrive(t, EMPLOYEE);
  const company = await Company.found(t, { site: idp });
  const { authority } = await company.addServer("wiki", { site: wiki, authority: { site: auth } });
  const network = { proxy: tinyproxy.url, caFile: pki.caFile };
  const client = await new McpClient(t).through(
    await company.install({ person, client: { network } }),
    "wiki",
  );

  authority.revokeAccessTokens();
  assert.equal(await client.call("whoami"), EMPLOYEE);
  assert.equal(company.idJags, 2);
  await until(() => names.every(tinyproxy.tunnelled));
});

test("SIGTERM stops the listener, and lets a running call finish", async (t) => {
  const company = await Company.found(t);
  const { tools } = await company.addServer("wiki");
  const { program, origin, url } = await (await company.install()).serve();
  const client = await new McpClient(t).connect(url("wiki"));
  const call = client.call("hold");
  await until(() => tools.held.length);

  program.child.kill("SIGTERM");
  const { hostname, port } = new URL(origin);
  await until(async () => !(await accepts({ host: hostname, port })));
  assert.equal(program.status, undefined);
  tools.held[0].release();
  assert.equal(await call, "released");
  assert.equal(await program.finish(), 0);
});
