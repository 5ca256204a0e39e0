// The faults that come from outside the calls. Each source has a deck of its own, and all run at once.

import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../interop/harness/until.js";
import { entriesFor } from "./cast.js";
import { PHASES } from "./clients/client.js";
import { count, counts, expect } from "./ledger.js";
import { MANNERS, REBUFFS } from "./peers/manners.js";
import { STEP_UP } from "./peers/origin.js";
import { isSettled, revoke } from "./peers/providers.js";
import { WIRE_FAULTS } from "./peers/relay.js";

/** The last outlasts the silence that sidekey allows Redis. */
const OUTAGES_MS = [50, 200, 600, 2200];
/** Outlasts an OAuth request's deadline, and that of an HTTP/2 PING. */
const LONG_OUTAGE_MS = 25_000;

export class Storm {
  #sources = [];
  #calm = new AbortController();

  /**
   * @param {import("./cast.js").Cast} cast
   * @param {import("./dice.js").Dice} dice
   * @param {boolean} isLong Whether there is time for the faults that take sidekey long to get over.
   */
  constructor(cast, dice, isLong) {
    Object.assign(this, { cast, dice, isLong });
    for (const relay of cast.relays) {
      this.#add(relay.name, WIRE_FAULTS, 1000, (fault, own) =>
        relay.inflict(fault, own, this.#outage(own)),
      );
    }
    this.#add("revocations", ["some tokens"], isLong ? 150 : 300, (_, own) => this.#revoke(own));
    this.#add("laptop reloads", ["header", "URL"], 2000, this.#reloader([cast.laptop]));
    this.#add(
      "egress reloads",
      ["header", "URL", "removal", "broken file"],
      2000,
      this.#reloader(cast.replicas),
    );
    this.#add(
      "laptop sign-outs",
      ["IdP", "notes", "--all"],
      3000,
      signOutAt(cast.laptop.installation),
    );
    this.#add("egress sign-outs", ["IdP", "plain"], 3000, signOutAt(cast.desk));

    expect("hang-ups", Object.keys(PHASES));
    expect("cancellations", ["just sent", "waiting for a token", "running"]);
    expect("server's answers", [...Object.keys(MANNERS), ...Object.keys(REBUFFS), STEP_UP]);
    expect(
      "fronts",
      cast.clients.map(({ front }) => front),
    );
    expect("upstream", ["HTTP/1.1", "HTTP/2.0"]);
    expect("tokens", ["issued", "revoked"]);
    expect("people", ["sign-in"]);
  }

  /** Resolves once `end` has been called and the last fault is over. */
  async rage() {
    this.#calm = new AbortController();
    for (const client of this.cast.clients) client.isStormy = true;
    await Promise.all(this.#sources.map((source) => source(this.#calm.signal)));
    const sound = JSON.stringify({ mcpServers: entriesFor(this.cast.origins) });
    for (const proxy of this.cast.proxies) await reload(proxy, sound);
  }

  end() {
    this.#calm.abort();
    for (const client of this.cast.clients) client.isStormy = false;
    for (const relay of this.cast.relays) relay.callOff();
  }

  /** @param {(fault: string, dice: import("./dice.js").Dice) => Promise<boolean>} inflict */
  #add(name, faults, pauseMs, inflict) {
    const dice = this.dice.for(name);
    const deck = dice.deal(faults);
    const longestPause = this.isLong ? 10 * pauseMs : pauseMs;
    // On a slow machine, faults that kept coming would leave a short run no time for its calls.
    const isDone = () =>
      !this.isLong && faults.length > 1 && faults.every((fault) => counts[name][fault]);
    expect(name, faults);
    this.#sources.push(async (signal) => {
      while (
        !isDone() &&
        (await sleep(dice.below(longestPause), true, { signal }).catch(() => false))
      ) {
        const fault = deck.next().value;
        if (!signal.aborted && (await inflict(fault, dice))) count(name, fault);
      }
    });
  }

  #outage(dice) {
    return this.isLong && dice.oneIn(40) ? LONG_OUTAGE_MS : dice.pick(OUTAGES_MS);
  }

  #revoke(dice) {
    const evenNewOnes = this.isLong && dice.oneIn(100);
    revoke((grant) => (evenNewOnes || isSettled(grant)) && dice.oneIn(12));
    return true;
  }

  #reloader(proxies) {
    const edition = { key: 0, roamsTo: "plain" };
    return async (fault, dice) => {
      if (fault === "header") edition.key++;
      if (fault === "URL") edition.roamsTo = edition.roamsTo === "plain" ? "multiplexed" : "plain";
      const mcpServers = entriesFor(
        this.cast.origins,
        fault === "removal" ? { ...edition, roamsTo: null } : edition,
      );
      const text = JSON.stringify({ mcpServers });
      const written =
        fault === "broken file" ? text.slice(0, 1 + dice.below(text.length - 1)) : text;
      for (const proxy of proxies) await reload(proxy, written);
      return true;
    };
  }
}

/** @param {import("./installation.js").Proxy} proxy */
async function reload(proxy, text) {
  const before = await proxy.metric("reloads_total");
  await proxy.installation.write("mcp.json", text);
  proxy.program.child.kill("SIGHUP");
  await until(async () => (await proxy.metric("reloads_total")) > before);
}

/** A sign-out fails while Redis is down, and then does not count. */
function signOutAt(installation) {
  return async (what) => {
    const program = installation.launch("logout", ...(what === "IdP" ? [] : [what]));
    return (await installation.judge(program, [0, 1])) === 0;
  };
}
