// Every auth/* scenario of the official suite, with no failure and no warning.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { findSecret, noteSecrets } from "../harness/leaks/secrets.js";
import { clientScenarios, runSuite } from "./suite.js";

// The suite hands this to a shell.
const DRIVER = [process.execPath, join(import.meta.dirname, "driver.js")]
  .map((word) => `'${word.replaceAll("'", "'\\''")}'`)
  .join(" ");

const scenarios = clientScenarios("auth/");

test("the suite lists 33 scenarios", () => {
  assert.equal(scenarios.length, 33);
});

for (const scenario of scenarios) {
  test(scenario, async (t) => {
    const args = ["client", "--command", DRIVER, "--scenario", scenario, "--timeout", "120000"];
    const { program, checks, driverErrors, driverOutput } = await runSuite(t, args);
    const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");

    assert.deepEqual(faults, [], `${JSON.stringify(faults, null, 2)}\n${driverErrors}`);
    // Where a client is meant to give up, the suite forgives any exit code, even after a crash.
    assert.match(driverOutput, /^driver passed$/m, driverErrors);
    // Only the suite's record tells which codes and tokens its servers gave out.
    noteSecrets(checks);
    assert.equal(findSecret(driverErrors), undefined, driverErrors);
    assert.equal(program.status, 0, program.output);
    assert.ok(checks.some(({ status }) => status === "SUCCESS"));
  });
}
