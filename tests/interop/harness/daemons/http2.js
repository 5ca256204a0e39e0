// With UPSTREAM=http2, MCP servers stand behind HAProxy, which takes a token only by HTTP/2.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { reserveAddress } from "../http.js";
import { createAuthority } from "../pki.js";
import { startHaproxy } from "./web-servers.js";

const { UPSTREAM = "http1" } = process.env;
assert.match(UPSTREAM, /^http[12]$/, "UPSTREAM is http1 or http2");

/** One CA and one certificate serve every front of this process. */
async function createIdentity() {
  const pki = await createAuthority({ after: (hook) => process.once("beforeExit", hook) });
  const { certFile, cert, key } = await pki.issue("127.0.0.2");
  await writeFile(certFile, [cert, key]);
  return { caFile: pki.caFile, pemFile: certFile };
}

const identity = UPSTREAM === "http2" ? await createIdentity() : undefined;

/** The environment in which sidekey trusts the fronts. */
export const FRONT_TRUST = identity ? { SSL_CERT_FILE: identity.caFile } : {};

/**
 * The origin at which sidekey is to find a server. One that has TLS of its own stays as it is.
 * @param {import("../scope.js").Scope} scope
 * @param {string} origin
 */
export async function frontFor(scope, origin) {
  if (!identity || origin.startsWith("https:")) return origin;
  const { host, port } = await reserveAddress(scope);
  await startHaproxy(
    scope,
    { host, port },
    `global
      nbthread 1
      maxconn 1024
    listen front
      mode http
      bind ${host}:${port} ssl crt ${identity.pemFile} alpn h2,http/1.1
      option abortonclose
      option http-no-delay
      timeout connect 1h
      timeout client 1h
      timeout server 1h
      http-request deny if { req.hdr(authorization) -m found } !{ fc_http_major 2 }
      server mcp ${new URL(origin).host}`,
  );
  return `https://${host}:${port}`;
}
