// A company's CONNECT proxy, and the only process that can resolve the company's names.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { accepts, reserveAddress } from "../http.js";
import { Program } from "../program.js";
import { scratchDirectory } from "../scope.js";

/**
 * @param {import("../scope.js").Scope} scope
 * @param {string[]} names They all lead to 127.0.0.1.
 */
export async function startTinyproxy(scope, names) {
  const directory = await scratchDirectory(scope);
  const [config, hosts] = [join(directory, "tinyproxy.conf"), join(directory, "hosts")];
  const { host, port } = await reserveAddress(scope);
  await writeFile(config, `Listen ${host}\nPort ${port}\nTimeout 600\nLogLevel Connect\n`);
  await writeFile(hosts, `127.0.0.1 ${names.join(" ")}\n`);

  const env = { PATH: process.env.PATH, LD_PRELOAD: "libnss_wrapper.so", NSS_WRAPPER_HOSTS: hosts };
  const program = Program.start(scope, "tinyproxy", ["-d", "-c", config], { env });
  await program.waitFor(() => accepts({ host, port }));
  return {
    url: `http://${host}:${port}`,
    /** Whether its log shows a tunnel to this name. */
    tunnelled: (name) => program.output.includes(`CONNECT ${name}:`),
  };
}
