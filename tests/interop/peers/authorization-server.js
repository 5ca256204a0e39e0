// An MCP server's authorization server: oidc-provider, and a grant that redeems ID-JAGs.

import { randomBytes } from "node:crypto";
import { jwtVerify } from "jose";
import { errors } from "oidc-provider";
import { validateDpop } from "oidc-provider/lib/helpers/grants.js";
import { listen } from "../harness/http.js";
import { newSecret } from "../harness/leaks/secrets.js";
import { DEVICE_CODE, NATIVE_CLIENT, OpenIdProvider } from "./provider.js";

export const JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const GRANT_TYPES = [
  "authorization_code",
  "refresh_token",
  "client_credentials",
  DEVICE_CODE,
  JWT_BEARER,
];
const CLIENT_AUTH_METHODS = [
  "client_secret_basic",
  "client_secret_post",
  "private_key_jwt",
  "none",
];

export class AuthorizationServer extends OpenIdProvider {
  #idp;
  #revoked = new Set();

  /**
   * @param {import("../harness/scope.js").Scope} scope
   * @param {object} [options]
   * @param {import("./idp.js").Idp} [options.idp] The IdP whose ID-JAGs it redeems.
   * @param {import("../harness/http.js").Site} [options.site]
   * @param {object} [options.client] Changes to the registered client.
   * @param {object} [options.features] More of oidc-provider's features.
   * @param {number} [options.tokenBits] The randomness, and so the size, of its tokens.
   */
  static async start(scope, { idp, site, client, features, tokenBits = 256 } = {}) {
    const registration = {
      ...NATIVE_CLIENT,
      client_id: "sidekey-at-server",
      client_secret: newSecret(),
      grant_types: GRANT_TYPES,
      ...client,
    };
    const resourceServer = { scope: "read write", accessTokenFormat: "opaque" };
    const configuration = {
      clients: [registration],
      clientAuthMethods: [...CLIENT_AUTH_METHODS, ...(features?.mTLS ? ["tls_client_auth"] : [])],
      formats: { bitsOfOpaqueRandomness: tokenBits },
      scopes: ["openid", "offline_access", "read", "write"],
      features: {
        clientCredentials: { enabled: true },
        deviceFlow: { enabled: true },
        dPoP: { enabled: true, nonceSecret: randomBytes(32), requireNonce: () => true },
        registration: { enabled: true },
        resourceIndicators: { enabled: true, getResourceServerInfo: () => resourceServer },
        ...features,
      },
    };
    const server = new AuthorizationServer(await listen(scope, site), configuration, {
      [JWT_BEARER]: { handle: (ctx) => server.#redeem(ctx), parameters: ["assertion", "scope"] },
    });
    server.#idp = idp;
    server.client = { clientId: registration.client_id, clientSecret: registration.client_secret };
    idp?.connections.set(server.issuer, registration.client_id);
    return server;
  }

  /** What a resource server would learn by introspection, or nothing if the token is no good. */
  async introspect(token) {
    if (this.#revoked.has(token)) return undefined;
    const { AccessToken, ClientCredentials } = this.provider;
    return (await AccessToken.find(token)) ?? ClientCredentials.find(token);
  }

  /** Revokes every access token issued so far. Refresh tokens stay good. */
  revokeAccessTokens() {
    for (const { reply } of this.to("token")) this.#revoked.add(reply.access_token);
  }

  async #verifyGrant(assertion, clientId) {
    const expected = { typ: "oauth-id-jag+jwt", issuer: this.#idp.issuer, audience: this.issuer };
    const { payload } = await jwtVerify(assertion, this.#idp.publicKeys, expected).catch(
      (error) => {
        throw new errors.InvalidGrant(error.message);
      },
    );
    if (payload.client_id !== clientId) throw new errors.InvalidGrant("another client's ID-JAG");
    if (!(await this.provider.ReplayDetection.unique(payload.iss, payload.jti, payload.exp))) {
      throw new errors.InvalidGrant("the ID-JAG has been used");
    }
    return payload;
  }

  async #redeem(ctx) {
    const { params, client } = ctx.oidc;
    // First, so that asking for a nonce does not use up the ID-JAG.
    const proof = await validateDpop(this.provider, ctx);
    const { sub, scope, resource } = await this.#verifyGrant(params.assertion, client.clientId);
    const token = new this.provider.AccessToken({ client, accountId: sub, scope, aud: resource });
    if (proof) token.setThumbprint("jkt", proof.thumbprint);
    ctx.body = {
      access_token: await token.save(),
      token_type: token.tokenType,
      expires_in: token.expiration,
      scope,
    };
  }
}
