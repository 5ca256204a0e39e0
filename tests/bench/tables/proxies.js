// sidekey, with an EMA token, the capability splice and a policy, beside nginx and HAProxy.

import { SMALL, largeCall, largeResult, mixedCall } from "../calls.js";
import { pin } from "../kernel.js";
import { checkProxy, cpuPerCall, latencyAt, memoryPerStream, peakMemory } from "../measures.js";
import { PROTOCOLS, PROXIES } from "../proxies.js";

const CALLS_PER_SECOND = 5000;

/** @param {import("../main.js").Bench} bench */
function measures({ seconds, streams }) {
  const cpu = (call, connections) => (scope, proxy) =>
    cpuPerCall(scope, proxy, call, connections, seconds);
  const crowded = async (scope, proxy) => {
    await memoryPerStream(scope, proxy, streams);
    return cpu(SMALL, 64)(scope, proxy);
  };
  const latency = (scope, proxy) => latencyAt(scope, proxy, SMALL, CALLS_PER_SECOND, seconds);
  const memory = (scope, proxy) => memoryPerStream(scope, proxy, streams);
  const peak = (call) => (scope, proxy) => peakMemory(scope, proxy, call);
  return [
    ["small", "CPU µs a call, 64 connections", cpu(SMALL, 64)],
    ["crowded", `The same beside ${streams} quiet streams`, crowded, 3],
    ["latency", `p99 µs at ${CALLS_PER_SECOND} calls a second`, latency],
    ["streams", "Resident kB a quiet stream", memory, 1],
    ["upload", "CPU µs a 1 MB call", cpu(largeCall(1), 8), 3],
    ["upload", "The same, full of escapes and other scripts", cpu(mixedCall(), 8), 3],
    ["download", "CPU µs a 1 MB result", cpu(largeResult(1), 8), 3],
    ["upload", "CPU µs a 20 MB call", cpu(largeCall(20), 2), 3],
    ["download", "CPU µs a 20 MB result", cpu(largeResult(20), 2), 3],
    ["peak", "Added peak MB, one 20 MB call", peak(largeCall(20)), 1],
    ["peak", "Added peak MB, one 20 MB result", peak(largeResult(20)), 1],
  ];
}

/**
 * @param {import("../main.js").Bench} bench
 * @returns {import("../table.js").Row[]}
 */
export function proxyRows(bench) {
  const sampleOf = (measure, protocol, name) => async (scope) => {
    const proxy = await PROXIES[name](scope, bench.origin, protocol === PROTOCOLS.http2);
    pin(proxy.program.child.pid, [bench.core]);
    await checkProxy(proxy, protocol.name);
    return measure(scope, proxy);
  };
  return measures(bench).flatMap(([name, title, measure, rounds]) =>
    bench.upstreams.map((upstream) => {
      const protocol = PROTOCOLS[upstream];
      const samples = protocol.speakers.map((each) => [each, sampleOf(measure, protocol, each)]);
      return {
        name,
        title: `${title}, ${protocol.name}`,
        samples: Object.fromEntries(samples),
        rounds,
      };
    }),
  );
}
