// The clients of the two HTTP fronts.

import { ONE_ANSWER, count, violate } from "../ledger.js";
import { textOf } from "./call.js";
import { Client, PHASES } from "./client.js";
import { SharedChannelClient } from "./shared-channel.js";
import { Wire, headerOf } from "./wire.js";

const RESUME_MS = 2000;

/** An HTTP request of this client's. */
function format(client, method, path, headers, body = "") {
  const { port, credentialOf } = client.proxy;
  return (
    `${method} ${path} HTTP/1.1\r\nhost: 127.0.0.1:${port}\r\n${credentialOf(client.user)}${headers}` +
    "accept: application/json, text/event-stream\r\ncontent-type: application/json\r\n" +
    `content-length: ${body.length}\r\n\r\n${body}`
  );
}

/** A request that has no id must still get one whole answer, and never a challenge. */
async function sendAside(client, request) {
  const wire = new Wire(client.proxy.port);
  const { status, isWhole, body } = await wire.send(request);
  wire.hangUp();
  client.searchForTokens(body);
  if (!isWhole || ![200, 202, 403, 404, 405, 503].includes(status)) {
    violate(ONE_ANSWER, `${client} got ${status} ${body} for ${request.split(" ", 2)}`);
  }
}

export class StreamableClient extends Client {
  front = this.isStateless ? "2026-07-28" : "Streamable HTTP";
  phases = Object.keys(PHASES);
  #path = `/${this.entry}/mcp`;
  #wires = this.workers.map(() => new Wire(this.proxy.port));
  #listener = new Wire(this.proxy.port);
  #headers = "";
  #asides = new Set();

  open() {
    this.#headers = this.isStateless ? "mcp-protocol-version: 2026-07-28\r\n" : "";
    return true;
  }

  async close() {
    await Promise.all(this.#asides);
    for (const wire of [...this.#wires, this.#listener]) wire.hangUp();
    if (this.#headers.includes("mcp-session-id")) await sendAside(this, this.#format("DELETE"));
  }

  prefersCancelling(dice) {
    return !this.isStateless && dice.oneIn(2);
  }

  hangUp(call, worker) {
    if (call.outcome) return;
    call.end("hung up");
    this.#wires[worker].hangUp();
  }

  async notify(method, params) {
    const sent = sendAside(
      this,
      this.#format("POST", JSON.stringify({ jsonrpc: "2.0", method, params })),
    );
    this.#asides.add(sent);
    await sent;
    this.#asides.delete(sent);
    if (method === "notifications/initialized" && this.dice.oneIn(2)) {
      this.#listener.send(this.#format("GET"), { onEvent: this.#onEvent });
    }
  }

  /** @param {import("./call.js").Call[]} calls */
  async request(calls, worker) {
    const [first] = calls;
    const mirrored = this.isStateless
      ? `mcp-method: ${first.method}\r\n${first.manner ? "mcp-name: work\r\n" : ""}`
      : "";
    const request = this.#format("POST", textOf(calls), mirrored);
    const cut = { "in the head": 40, "in the body": -20 }[first.leavesAt];
    let lastEventId;
    const answered = this.#wires[worker].send(cut ? request.slice(0, cut) : request, {
      onEvent: (event) => {
        lastEventId = event.id ?? lastEventId;
        this.#onEvent(event);
      },
      onPart: () => first.reach("in the answer"),
    });
    first.reach(cut ? first.leavesAt : "just sent");
    const answer = await answered;

    count("fronts", this.front);
    if (first.outcome !== "hung up") this.#judge(calls, answer);
    if (lastEventId && !this.isStateless && !first.outcome)
      await this.#resume(calls, lastEventId, worker);
    for (const call of calls) {
      if (call.isCancelled) call.end("cancelled");
      else if (!call.outcome) call.accuse(`no answer in ${answer.head} ${answer.body}`);
      this.calls.delete(call.id);
    }
  }

  #format(method, body, headers = "") {
    return format(this, method, this.#path, this.#headers + headers, body);
  }

  #onEvent = ({ type, data }) => type === "message" && data && this.receive(data);

  /** @param {import("./wire.js").Answer} answer */
  #judge(calls, answer) {
    const [first] = calls;
    const { status, body, isStream, isWhole } = answer;
    const session = first.method === "initialize" && headerOf(answer, "mcp-session-id");
    if (session) this.#headers = `mcp-session-id: ${session}\r\n`;

    if (!isWhole) {
      // Only a JSON body that breaks off may abort the connection. The server answers all but calls so.
      const mayAbort = !isStream && (first.answerType === "json" || !first.manner);
      for (const call of calls) {
        if (mayAbort) call.end("cut JSON");
        else call.accuse(`the connection was aborted after ${answer.head}`);
      }
    } else if (status !== 200) {
      this.#takeRefusal(calls, answer);
    } else if (!isStream) {
      this.receive(body);
    }
  }

  #takeRefusal(calls, { status, body }) {
    const isExpected =
      status === 404 ||
      (status === 400 && calls[0].manner === "cut refusal") ||
      ([400, 405].includes(status) && calls[0].method === "initialize");
    this.searchForTokens(body);
    this.isOver ||= status === 404;
    for (const call of calls) {
      if (isExpected && /^[[{].*"error".*[\]}]$/.test(body)) call.endUnsent(`HTTP ${status}`, body);
      else call.accuse(`HTTP ${status} ${body}`);
    }
  }

  /** The client has had its due, which is the chance to resume. It takes one. */
  async #resume(calls, lastEventId, worker) {
    const wire = this.#wires[worker];
    const timer = setTimeout(() => wire.hangUp(), RESUME_MS);
    const request = this.#format("GET", "", `last-event-id: ${lastEventId}\r\n`);
    await wire.send(request, { onEvent: this.#onEvent });
    clearTimeout(timer);
    for (const call of calls) call.end("left to resume");
  }
}

export class SseClient extends SharedChannelClient {
  front = "HTTP+SSE";
  #wires = this.workers.map(() => new Wire(this.proxy.port));
  #stream = new Wire(this.proxy.port);
  #endpoint;

  connect() {
    return new Promise((resolve) => {
      const onEvent = ({ type, data }) => {
        if (type === "endpoint") resolve((this.#endpoint = data));
        else if (data) this.receive(data);
      };
      this.closed = this.#stream.send(format(this, "GET", `/${this.entry}/sse`, ""), { onEvent });
      this.closed.then(() => {
        this.noteClosed();
        resolve(false);
      });
    });
  }

  async close() {
    for (const wire of [...this.#wires, this.#stream]) wire.hangUp();
    await this.closed;
  }

  disconnect() {
    this.#stream.hangUp();
  }

  notify(method, params) {
    const body = JSON.stringify({ jsonrpc: "2.0", method, params });
    return sendAside(this, format(this, "POST", this.#endpoint, "", body));
  }

  async submit(calls, worker) {
    const request = format(this, "POST", this.#endpoint, "", textOf(calls));
    const { status, body } = await this.#wires[worker].send(request);
    for (const call of calls) {
      if (status === 404) call.endUnsent("HTTP 404", body);
      else if (status !== 202) call.accuse(`HTTP ${status} ${body}`);
    }
  }
}
