// Starting nginx and HAProxy in the foreground, as one process each.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { accepts } from "../http.js";
import { Program } from "../program.js";
import { scratchDirectory } from "../scope.js";

export const MAX_CONNECTIONS = 16384;

async function start(scope, address, config, command, argsFor) {
  const directory = await scratchDirectory(scope);
  const file = join(directory, "config");
  await writeFile(file, `${config}\n`);
  const program = Program.start(scope, command, argsFor(file, directory));
  await program.waitFor(() => accepts(address));
  return program;
}

/** @param {string} http The rest of the `http` block. */
export function startNginx(scope, address, http) {
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  const config = `
    daemon off;
    master_process off;
    pid pid;
    pcre_jit on;
    events { worker_connections ${MAX_CONNECTIONS}; }
    http {
      access_log off;
      ${temporary.map((kind) => `${kind}_temp_path ${kind};`).join(" ")}
      keepalive_requests 1000000000;
      client_max_body_size 32m;
      proxy_http_version 1.1;
      proxy_read_timeout 1h;
      proxy_buffers 8 64k;
      proxy_busy_buffers_size 256k;
      proxy_max_temp_file_size 0;
      ${http}
    }`;
  return start(scope, address, config, "nginx", (file, directory) => [
    "-e",
    "stderr",
    "-p",
    directory,
    "-c",
    file,
  ]);
}

export function startHaproxy(scope, address, config) {
  return start(scope, address, config, "haproxy", (file) => ["-db", "-f", file]);
}
