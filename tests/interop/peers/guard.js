// The token check in front of an MCP server, with a record of what it let through.

import { text } from "node:stream/consumers";
import { listen, sendJson } from "../harness/http.js";
import { frontFor } from "../harness/daemons/http2.js";
import { noteSecrets } from "../harness/leaks/secrets.js";

const METADATA = "/.well-known/oauth-protected-resource";

/**
 * @callback Handler An MCP server. The request's body has been read.
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 * @param {object} [message]
 */

export class Guard {
  /** @type {Array<{method: string, httpVersion: string, headers: object, message?: object}>} */
  admitted = [];
  /** @type {Array<{error?: string, message?: object}>} */
  refused = [];
  /** @type {(() => Promise<unknown>) | undefined} Lets a test hold back the refusals. */
  beforeRefusing;

  /**
   * @param {import("../harness/scope.js").Scope} scope
   * @param {import("./authorization-server.js").AuthorizationServer} authority
   * @param {Handler} handler
   * @param {object} [options]
   * @param {string} [options.path]
   * @param {import("../harness/http.js").Site} [options.site]
   * @param {import("./dpop.js").DpopVerifier} [options.dpop] Refuses bearer tokens.
   */
  static async start(scope, authority, handler, { path = "/mcp", site, dpop } = {}) {
    const { server, origin: direct } = await listen(scope, site);
    const origin = await frontFor(scope, direct);
    const guard = Object.assign(new Guard(), {
      origin,
      url: origin + path,
      authority,
      handler,
      dpop,
    });
    server.on("request", (request, response) => guard.#serve(request, response));
    return guard;
  }

  /** The admitted requests that carried a message with this method. */
  received(method) {
    return this.admitted.filter(({ message }) => message?.method === method);
  }

  async #serve(request, response) {
    noteSecrets(request.headers);
    if (request.url.startsWith(METADATA)) {
      const metadata = { resource: this.url, authorization_servers: [this.authority.issuer] };
      return sendJson(response, 200, metadata);
    }
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return; // The caller hung up.
    const message = body ? JSON.parse(body) : undefined;
    const scope = message?.params?.name === "save" ? "write" : "read";
    const { grant, error } = await this.#authorize(request, scope);
    if (!grant) {
      this.refused.push({ error, message });
      await this.beforeRefusing?.();
      return this.#challenge(response, error, scope);
    }
    const { method, httpVersion, headers } = request;
    this.admitted.push({ method, httpVersion, headers, message });
    request.auth = {
      clientId: grant.clientId,
      scopes: [...grant.scopes],
      extra: { user: grant.accountId },
    };
    return this.handler(request, response, message);
  }

  async #authorize({ method, url, headers }, scope) {
    const [scheme, token] = headers.authorization?.split(" ") ?? [];
    if (scheme !== this.#scheme) return {};
    const grant = await this.authority.introspect(token);
    if (grant?.aud !== this.url) return { error: "invalid_token" };
    const target = { method, url: this.origin + url.split("?")[0], token, thumbprint: grant.jkt };
    const error = await this.dpop?.fault(headers.dpop, target);
    if (error) return { error };
    return grant.scopes.has(scope) ? { grant } : { error: "insufficient_scope" };
  }

  get #scheme() {
    return this.dpop ? "DPoP" : "Bearer";
  }

  #challenge(response, error, scope) {
    const parameters = Object.entries({ error, scope, resource_metadata: this.origin + METADATA })
      .filter(([, value]) => value)
      .map(([name, value]) => `${name}="${value}"`);
    const headers = { "www-authenticate": `${this.#scheme} ${parameters.join(", ")}` };
    if (error === "use_dpop_nonce") headers["dpop-nonce"] = this.dpop.nonce;
    sendJson(response, error === "insufficient_scope" ? 403 : 401, { error }, headers);
  }
}
