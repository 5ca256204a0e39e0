// A TCP relay in front of a peer, which on demand fails as a network or a process would.

import { once } from "node:events";
import net from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { defer } from "../../interop/harness/scope.js";

/** A peer that listens on 127.0.0.1 calls itself this, and its relay takes the same port here. */
export const RELAYED = "127.0.0.2";

export const WIRE_FAULTS = ["reset", "stall", "truncate", "garbage", "restart"];

/**
 * @typedef {object} Piece Bytes on their way.
 * @property {Buffer} bytes
 * @property {net.Socket} from
 * @property {net.Socket} to
 * @property {boolean} isAnswer Whether they come from the peer.
 * @property {boolean} startsAnswer Whether sidekey was the last to speak before them.
 */

/** @param {net.Socket} socket */
function reset(socket) {
  if (socket.connecting || socket.writableEnded) socket.destroy();
  else if (!socket.destroyed) socket.resetAndDestroy();
}

export class Relay {
  #server = net.createServer({ noDelay: true }, (socket) => this.#accept(socket));
  /** @type {Set<net.Socket>} */
  #sockets = new Set();
  /** @type {((piece: Piece) => boolean) | undefined} Returns whether it has dealt with the piece. */
  #trap;
  #stalled = false;

  /**
   * @param {import("../../interop/harness/scope.js").Scope} scope
   * @param {object} peer
   * @param {string} peer.name
   * @param {number} peer.port Where the relay listens, on RELAYED.
   * @param {number} [peer.realPort] Where the peer does, on 127.0.0.1.
   * @param {string[]} peer.garbage Nonsense in the peer's own protocol.
   * @param {boolean} [peer.outlivesGarbage] Whether the connection goes on afterwards.
   * @param {() => unknown} [peer.restart] Loses what the peer holds in memory.
   */
  static async start(scope, peer) {
    const relay = Object.assign(new Relay(), { realPort: peer.port, ...peer });
    await relay.#listen();
    defer(scope, () => relay.#shut());
    return relay;
  }

  /**
   * Waits for traffic that the fault can hit, and resolves once it is over.
   * @param {string} fault One of WIRE_FAULTS.
   * @param {import("../dice.js").Dice} dice
   * @param {number} outageMs How long a stall or a restart takes.
   * @returns {Promise<boolean>} False if it was called off first.
   */
  inflict(fault, dice, outageMs) {
    const onAnswer = fault === "truncate" || dice.oneIn(2);
    const suits = (piece) =>
      fault === "garbage" ? piece.startsAnswer : piece.isAnswer === onAnswer;
    return new Promise((resolve) => {
      this.callOff = () => {
        if (this.#trap) resolve(false);
        this.#trap = undefined;
      };
      this.#trap = (piece) => {
        if (!suits(piece)) return false;
        this.#trap = undefined;
        resolve(this.#strike(fault, piece, dice, outageMs).then(() => true));
        return true;
      };
    });
  }

  callOff() {}

  dropConnections() {
    for (const socket of this.#sockets) socket.destroy();
  }

  /** @param {Piece} piece */
  async #strike(fault, { bytes, from, to }, dice, outageMs) {
    if (fault === "reset") {
      reset(from);
      reset(to);
    } else if (fault === "truncate") {
      to.end(bytes.subarray(0, dice.below(bytes.length)));
      from.destroy();
    } else if (fault === "garbage") {
      to.write(dice.pick([dice.bytes(1 + dice.below(300)), ...this.garbage]));
      if (!this.outlivesGarbage) from.destroy();
    } else if (fault === "stall") {
      this.#setStalled(true);
      to.write(bytes);
      await sleep(outageMs);
      this.#setStalled(false);
    } else {
      this.#shut();
      await Promise.all([this.restart?.(), sleep(outageMs)]);
      await this.#listen();
    }
  }

  #setStalled(stalled) {
    this.#stalled = stalled;
    for (const socket of this.#sockets) socket[stalled ? "cork" : "uncork"]();
  }

  #listen() {
    return once(this.#server.listen(this.port, RELAYED), "listening");
  }

  #shut() {
    this.#server.close();
    this.dropConnections();
  }

  /** @param {net.Socket} near */
  #accept(near) {
    const far = net.connect({ host: "127.0.0.1", port: this.realPort, noDelay: true });
    let asked = false;
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      const isAnswer = from === far;
      this.#sockets.add(from);
      if (this.#stalled) from.cork();
      from.on("data", (bytes) => {
        const startsAnswer = isAnswer && asked;
        asked = !isAnswer;
        if (!to.writable || this.#trap?.({ bytes, from, to, isAnswer, startsAnswer })) return;
        if (!to.write(bytes)) from.pause();
      });
      to.on("drain", () => from.resume());
      from.on("error", () => reset(to));
      from.on("close", () => {
        this.#sockets.delete(from);
        to.resume().destroySoon();
      });
    }
  }
}

/** A whole HTTP answer, as garbage for a relay. */
export function httpAnswer(status, type, body) {
  return (
    `HTTP/1.1 ${status} Nonsense\r\ncontent-type: ${type}\r\nconnection: close\r\n` +
    `content-length: ${body.length}\r\n\r\n${body}`
  );
}
