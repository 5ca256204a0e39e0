// An HTTP/1.1 client that is cheap, can stop at any byte, and notices any that it did not ask for.

import net from "node:net";
import { ONE_ANSWER, violate } from "../ledger.js";

const readBuffer = Buffer.alloc(256 * 1024);

/**
 * @typedef {object} Answer
 * @property {number} [status] Absent if no head came.
 * @property {string} head
 * @property {string} body Without the events that were handed over.
 * @property {boolean} isStream
 * @property {boolean} isWhole False if the connection closed first.
 */

/** @typedef {{type: string, id?: string, data: string}} Event */

/** @returns {Event} */
function parseEvent(block) {
  const event = { type: "message", data: "" };
  for (const line of block.split("\n")) {
    if (line.startsWith("data: ")) event.data += line.slice(6);
    else if (line.startsWith("event: ")) event.type = line.slice(7);
    else if (line.startsWith("id: ")) event.id = line.slice(4);
  }
  return event;
}

export const headerOf = ({ head }, name) => new RegExp(`\r\n${name}: (.*)`, "i").exec(head)?.[1];

/** One connection at a time, opened when it is needed. */
export class Wire {
  /** @type {net.Socket | undefined} */
  #socket;
  #input = "";
  #pending;

  constructor(port) {
    this.port = port;
  }

  /**
   * @param {string} request
   * @param {{onEvent?: (event: Event) => void, onPart?: () => void}} [listener] `onPart` hears
   *   of an answer that has begun and not ended.
   * @returns {Promise<Answer>}
   */
  send(request, listener = {}) {
    (this.#socket ??= this.#connect()).write(request, "latin1");
    return new Promise((resolve) => {
      const answer = { status: undefined, head: "", body: "", isStream: false, isWhole: false };
      this.#pending = { answer, listener, resolve, length: -1 };
    });
  }

  /** Closes once what was written is out. */
  hangUp() {
    this.#socket?.destroySoon();
    this.#forget();
  }

  #forget() {
    this.#socket = undefined;
    this.#input = "";
    this.#finish(false);
  }

  #finish(isWhole) {
    const pending = this.#pending;
    this.#pending = undefined;
    if (!pending) return;
    pending.answer.isWhole = isWhole;
    if (isWhole && /\r\nconnection: close/i.test(pending.answer.head)) this.hangUp();
    pending.resolve(pending.answer);
  }

  #connect() {
    const callback = (length) => {
      if (socket !== this.#socket) return;
      this.#input += readBuffer.latin1Slice(0, length);
      if (this.#pending) this.#parse(this.#pending);
      if (this.#pending?.answer.status) this.#pending.listener.onPart?.();
      if (!this.#pending && this.#input) violate(ONE_ANSWER, `bytes out of turn: ${this.#input}`);
    };
    const socket = net.connect({
      host: "127.0.0.1",
      port: this.port,
      noDelay: true,
      onread: { buffer: readBuffer, callback },
    });
    socket.on("error", () => {});
    return socket.on("close", () => socket === this.#socket && this.#forget());
  }

  #take(length, skipped = 0) {
    const text = this.#input.slice(0, length);
    this.#input = this.#input.slice(length + skipped);
    return text;
  }

  #parse(pending) {
    const { answer } = pending;
    if (!answer.status) {
      const end = this.#input.indexOf("\r\n\r\n");
      if (end < 0) return;
      answer.head = this.#take(end, 4);
      answer.status = Number(answer.head.slice(9, 12));
      answer.isStream = answer.head.includes("text/event-stream");
      pending.length = Number(/\r\ncontent-length: (\d+)/i.exec(answer.head)?.[1] ?? -1);
    }
    if (pending.length < 0) {
      this.#parseChunks(pending);
    } else if (this.#input.length >= pending.length) {
      answer.body = this.#take(pending.length);
      this.#finish(true);
    }
  }

  #parseChunks(pending) {
    const { answer, listener } = pending;
    for (let line; this.#pending === pending && (line = this.#input.indexOf("\r\n")) >= 0;) {
      const size = parseInt(this.#input.slice(0, line), 16);
      if (this.#input.length < line + size + 4) return;
      this.#take(line, 2);
      answer.body += this.#take(size, 2);
      if (size === 0) return this.#finish(true);
      if (!answer.isStream) continue;
      const blocks = answer.body.split("\n\n");
      answer.body = blocks.pop();
      for (const block of blocks) listener.onEvent?.(parseEvent(block));
    }
  }
}
