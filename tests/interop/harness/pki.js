// A private certificate authority, made anew by the openssl command.

import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { scratchDirectory } from "./scope.js";
import { noteSecret } from "./leaks/secrets.js";

const NEW_CERTIFICATE = "req -x509 -days 1 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";

/** @param {import("./scope.js").Scope} scope */
export async function createAuthority(scope) {
  const directory = await scratchDirectory(scope);

  async function certificate(name, ...options) {
    const [certFile, keyFile] = ["crt", "key"].map((kind) => join(directory, `${name}.${kind}`));
    const identity = ["-subj", `/CN=${name}`, "-out", certFile, "-keyout", keyFile];
    await promisify(execFile)("openssl", [...NEW_CERTIFICATE.split(" "), ...identity, ...options]);
    const key = await readFile(keyFile);
    noteSecret(key.toString());
    return { certFile, keyFile, cert: await readFile(certFile), key };
  }

  const root = await certificate("private-ca");
  return {
    caFile: root.certFile,
    ca: root.cert,
    /** @param {string[]} names DNS names or IPv4 addresses. */
    issue: (...names) =>
      certificate(
        names[0],
        ...["-CA", root.certFile, "-CAkey", root.keyFile],
        ...["-addext", "basicConstraints=CA:FALSE"],
        ...[
          "-addext",
          `subjectAltName=${names.map((name) => `${isIP(name) ? "IP" : "DNS"}:${name}`)}`,
        ],
      ),
  };
}
