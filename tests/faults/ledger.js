// What the run has seen: its counts, each call's fate, and every broken promise.

/** The promises under test. */
export const ONE_ANSWER = "every request gets exactly one answer";
export const ONE_RUN = "no call runs twice, or after it was reported unsent";
export const NO_STRAY_TOKEN = "no token reaches the wrong origin or caller";
export const RECOVERY = "every client is served again once the faults end";
export const NO_LEAK = "streams, descriptors and memory return to their start";

const CASES_SHOWN = 8;

/** @type {Map<string, number>} How often each promise was broken. */
export const violations = new Map(
  [ONE_ANSWER, ONE_RUN, NO_STRAY_TOKEN, RECOVERY, NO_LEAK].map((promise) => [promise, 0]),
);

export function violate(promise, evidence) {
  violations.set(promise, violations.get(promise) + 1);
  if (violations.get(promise) > CASES_SHOWN) return;
  console.log(`against "${promise}": ${JSON.stringify(evidence.slice(0, 600))}`);
}

export const isViolated = () => [...violations.values()].some((times) => times > 0);

/** @type {Record<string, Record<string, number>>} By group, then by name. */
export const counts = {};

export function count(group, name) {
  const names = (counts[group] ??= {});
  names[name] = (names[name] ?? 0) + 1;
}

/** Lists these at zero. A run does not end before each has happened. */
export function expect(group, names) {
  for (const name of names) (counts[group] ??= {})[name] ??= 0;
}

/** Those of `names` that have yet to happen, or all of them if each has. */
export function mostWanted(group, names) {
  const missing = names.filter((name) => counts[group][name] === 0);
  return missing.length > 0 ? missing : names;
}

export function stillExpected() {
  return Object.entries(counts).flatMap(([group, names]) =>
    Object.keys(names).flatMap((name) => (names[name] === 0 ? `${group}: ${name}` : [])),
  );
}

/** @type {Map<number, import("./clients/call.js").Call>} Those that are awaited, by serial. */
export const openCalls = new Map();

const [RAN, UNSENT] = [1, 2];
let fates = new Uint8Array(1 << 16);
let serials = 0;

export function newSerial() {
  if (++serials === fates.length) fates = Buffer.concat([fates], 2 * fates.length);
  return serials;
}

/** A server has run it. */
export function noteRun(serial) {
  if (fates[serial] === RAN) violate(ONE_RUN, `call ${serial} ran twice`);
  if (fates[serial] === UNSENT) violate(ONE_RUN, `call ${serial} ran after it was reported unsent`);
  fates[serial] = RAN;
}

/** Its client has been told something that makes it safe to repeat. */
export function noteUnsent(serial, evidence) {
  if (fates[serial] === RAN) violate(ONE_RUN, `a call that ran was reported unsent: ${evidence}`);
  fates[serial] = UNSENT;
}
