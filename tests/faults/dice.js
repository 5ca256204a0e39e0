import { createHash } from "node:crypto";

/** Seeded choices. Each actor has its own dice, so that timing does not change what it chooses. */
export class Dice {
  #state;

  /** @param {string} seed */
  constructor(seed) {
    this.seed = seed;
    this.#state = createHash("sha256").update(seed).digest().readInt32LE() | 1;
  }

  /** @param {string} actor */
  for(actor) {
    return new Dice(`${this.seed}/${actor}`);
  }

  /** A whole number from 0 to `limit - 1`, by xorshift. */
  below(limit) {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return Math.floor(((this.#state >>> 0) / 2 ** 32) * limit);
  }

  oneIn(odds) {
    return this.below(odds) === 0;
  }

  /** @type {<T>(choices: T[]) => T} */
  pick(choices) {
    return choices[this.below(choices.length)];
  }

  bytes(length) {
    return Buffer.from(Array.from({ length }, () => this.below(256)));
  }

  /**
   * Deals for ever, and every card once before any comes again.
   * @template T
   * @param {T[]} cards
   */
  *deal(cards) {
    for (;;) {
      for (const deck = [...cards]; deck.length > 0;)
        yield deck.splice(this.below(deck.length), 1)[0];
    }
  }
}
