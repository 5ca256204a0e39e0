// What every client does, whichever front it uses: one short session after another.

import { setTimeout as sleep } from "node:timers/promises";
import { NO_STRAY_TOKEN, ONE_ANSWER, count, mostWanted, violate } from "../ledger.js";
import { MANNERS, PART_OF_A_BATCH, REBUFFS } from "../peers/manners.js";
import { STEP_UP } from "../peers/origin.js";
import { holdsToken } from "../peers/providers.js";
import { Call } from "./call.js";

const ENDLESS = ["silence", "endless stream"];
const ODD_MANNERS = [...Object.keys(MANNERS), ...Object.keys(REBUFFS), STEP_UP].filter(
  (manner) => !ENDLESS.includes(manner),
);
const ODD_MANNERS_ALONE = ODD_MANNERS.filter((manner) => manner !== PART_OF_A_BATCH);
const AFTER_FAILURE_MS = 40;

/** Where a client may give a call up, and the manners of answer that let it get there. */
export const PHASES = {
  "in the head": ["json"],
  "in the body": ["json", "large json"],
  "just sent": ["json", ...ENDLESS],
  "waiting for a token": ["json", "stream"],
  running: ENDLESS,
  "in the answer": ["slow json", "slow stream"],
};

/**
 * A subclass carries the messages: it has `open`, `close`, `request`, `notify` and `hangUp`.
 * @abstract
 */
export class Client {
  /** When the latest call that brought a result was sent. */
  servedAt = 0;
  /** @type {Map<number, Call>} Those of this session that may still be answered, by id. */
  calls = new Map();
  /** Whether the session is at its end. */
  isOver = false;
  /** The most calls in one session. */
  sessionLength = 200;
  isStormy = false;
  #nextId;
  #stopping = false;

  /**
   * @param {object} options
   * @param {import("../dice.js").Dice} options.dice
   * @param {import("../installation.js").Proxy} options.proxy
   * @param {string} options.entry
   * @param {string} options.user
   * @param {number} options.width How many calls it makes at once.
   * @param {number} options.pauseMs The longest pause between two calls.
   * @param {boolean} [options.isEager] Whether it makes no pause, and few odd calls.
   * @param {boolean} [options.isStateless] Whether it speaks revision 2026-07-28.
   */
  constructor(options) {
    Object.assign(this, options);
    this.workers = Array.from({ length: this.width }, (_, index) => this.dice.for(index));
  }

  async run() {
    for (this.#stopping = false; !this.#stopping;) {
      // Every session counts from 1, as real clients do, so ids collide.
      [this.#nextId, this.isOver, this.calls] = [1, false, new Map()];
      if ((await this.open()) && (this.isStateless || (await this.#shakeHands()))) {
        const length = this.dice.below(this.sessionLength * (this.isEager ? 5 * this.width : 1));
        await Promise.all(this.workers.map((dice, worker) => this.#work(dice, worker, length)));
      } else {
        await sleep(AFTER_FAILURE_MS);
      }
      await this.close();
    }
  }

  stop() {
    this.#stopping = true;
  }

  /** @param {string} text A message from sidekey, or a batch of them. */
  receive(text) {
    let parsed;
    try {
      parsed = JSON.parse(text);
    } catch {
      return violate(ONE_ANSWER, `${this} got something that is not JSON: ${text}`);
    }
    for (const message of Array.isArray(parsed) ? parsed : [parsed]) {
      const call = this.calls.get(message.id);
      if (!message.result) this.searchForTokens(text);
      if (message.method) continue;
      if (!this.calls.delete(message.id)) violate(ONE_ANSWER, `${this} did not await ${text}`);
      call?.take(message);
    }
  }

  searchForTokens(text) {
    if (holdsToken(text)) violate(NO_STRAY_TOKEN, `${this} was shown a token`);
  }

  /** @param {Call} call */
  async cancel(call) {
    call.isCancelled = true;
    await this.notify("notifications/cancelled", { requestId: call.id });
  }

  #newCall(method, manner) {
    const call = new Call(this, this.#nextId++, method, manner);
    this.calls.set(call.id, call);
    return call;
  }

  async #shakeHands() {
    const call = this.#newCall("initialize");
    await this.request([call], 0);
    if (call.outcome === "result") await this.notify("notifications/initialized", {});
    return call.outcome === "result";
  }

  async #work(dice, worker, length) {
    while (!this.#stopping && !this.isOver && this.#nextId <= length + this.width) {
      const calls = this.#plan(dice, worker);
      await this.request(calls, worker);
      if (calls[0].outcome !== "result") await sleep(AFTER_FAILURE_MS);
      else if (!this.isEager) await sleep(dice.below(this.pauseMs));
    }
  }

  /** @returns {Call[]} One call, or a batch. */
  #plan(dice, worker) {
    const rarity = this.isEager ? 4 * this.width : 1;
    if (dice.oneIn(20 * rarity)) return [this.#newCall(dice.pick(["ping", "tools/list"]))];

    if (this.isStormy && dice.oneIn(10 * rarity)) {
      const phase = dice.pick(mostWanted(dice.pick(["hang-ups", "cancellations"]), this.phases));
      return [this.#giveUpAt(phase, dice.pick(PHASES[phase]), worker, dice)];
    }
    const mayBatch = this.proxy.takesBatches && !this.isStateless;
    const manners =
      this.isStormy && dice.oneIn(5 * rarity)
        ? mostWanted("server's answers", mayBatch ? ODD_MANNERS : ODD_MANNERS_ALONE)
        : ["json", "stream"];
    const manner = dice.pick(manners);
    if (manner === PART_OF_A_BATCH || (mayBatch && dice.oneIn(8))) {
      return Array.from({ length: 3 }, () => this.#newCall("tools/call", manner));
    }
    // Few calls have to wait for a token, so many stand ready to give up if they do.
    if (this.isStormy && dice.oneIn(4))
      return [this.#giveUpAt("waiting for a token", manner, worker, dice)];
    return [this.#newCall("tools/call", manner)];
  }

  /** Makes a call that is cancelled or hung up on, if it reaches the chosen phase. */
  #giveUpAt(chosen, manner, worker, dice) {
    const call = this.#newCall("tools/call", manner);
    const cancels = !chosen.startsWith("in the") && this.prefersCancelling(dice);
    const delay = chosen === "waiting for a token" || chosen === "running" ? dice.below(8) : -1;
    const giveUp = async () => {
      if (call.outcome) return;
      count(cancels ? "cancellations" : "hang-ups", chosen);
      if (cancels) await this.cancel(call);
      if (!cancels || ENDLESS.includes(call.manner)) this.hangUp(call, worker);
    };
    call.leavesAt = chosen;
    call.onPhase = (phase) => {
      if (phase !== chosen) return;
      call.onPhase = undefined;
      if (delay < 0) giveUp();
      else setTimeout(giveUp, delay);
    };
    return call;
  }

  toString() {
    return `${this.user} by ${this.front} through ${this.proxy.name} to ${this.entry}`;
  }
}
