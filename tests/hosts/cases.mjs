// Makes the calls listed in a file, as cases.txt describes them, and prints each answer.
// Usage: node cases.mjs CALLS

import { readFileSync } from "node:fs";

import { backoff, buckets, scheduling } from "../../examples/embed/node/generated/rampmeter.js";

const SECOND = 1_000_000_000n;

/** @param {bigint[]} numbers */
function limit(numbers) {
  const [burst, refill, periodSeconds = 1, sharePercent = 100] = numbers.map(Number);
  return { burst, refill, periodSeconds, sharePercent, countedPerSecond: false };
}

/** @type {(base: bigint, cap: bigint, attempts?: bigint, kind?: any) => backoff.BackoffPolicy} */
const policy = (base, cap, attempts = 2n ** 32n - 1n, kind = "equal") => {
  return { base, cap, jitter: kind, maxAttempts: Number(attempts) };
};

/** @type {(rate: bigint) => scheduling.Config} */
const config = (rate) => {
  const only = { name: "only", limit: limit([rate, rate]) };
  return { buckets: [only], backoff: policy(SECOND, SECOND), seed: 1n };
};

/** @type {(hold: any, tokens: bigint) => scheduling.Profile} */
const profile = (hold, tokens) => {
  const draws = [{ bucket: 0, tokens: Number(tokens) }];
  return { namespace: 1n, workload: 1n, priority: 0, draws, hold, callWindow: 0n };
};

/** @type {buckets.Bucket} */
let bucket;
/** @type {scheduling.Scheduler} */
let scheduler;

/** @type {Record<string, (numbers: bigint[], words: any[]) => unknown>} */
const calls = {
  jitter: ([max, seed]) => backoff.jitter(max, seed),
  delay: ([base, cap, attempts, failure, seed], [kind]) =>
    backoff.delay(policy(base, cap, attempts, kind), Number(failure), seed) ?? "none",
  "is-throttling-error": (_, [text]) => backoff.isThrottlingError(text),
  "built-in": (_, [action, throughput]) => {
    const quota = buckets.builtIn(action, throughput);
    return `${quota.name} ${quota.limit.burst} ${quota.limit.refill}`;
  },
  create: (numbers) => void (bucket = buckets.Bucket.create(limit(numbers))),
  restore: (_, [hex]) => void (bucket = buckets.Bucket.restore(Buffer.from(hex, "hex"))),
  take: ([now, cost]) => bucket.take(now, Number(cost)),
  "take-many": (numbers) => {
    const times = BigUint64Array.from(numbers.filter((_, i) => i % 2 === 0));
    const costs = Uint32Array.from(numbers.filter((_, i) => i % 2 === 1).map(Number));
    return bucket.takeMany(times, costs).join(" ");
  },
  tokens: ([now]) => bucket.tokens(now),
  throttled: ([now, sentAt, base, cap, seed]) =>
    bucket.throttled(now, sentAt, policy(base, cap), seed),
  "set-limit": ([now, ...numbers]) => bucket.setLimit(now, limit(numbers)),
  save: () => Buffer.from(bucket.save()).toString("hex"),
  schedule: ([rate, pods, tokens, nodes, lag], [hold]) => {
    const workload = { profile: profile(hold, tokens), pods: Number(pods) };
    return scheduling.schedule(config(rate), [workload], Number(nodes), lag).join(" ");
  },
  queue: ([rate, count, tokens], [hold]) => {
    scheduler = scheduling.Scheduler.create(config(rate), undefined);
    const ids = Array.from({ length: Number(count) }, (_, id) => BigInt(id));
    const pods = ids.map((id) => ({ id, created: id, site: id }));
    scheduler.apply(0n, [{ tag: "queued", val: [profile(hold, tokens), pods] }]);
  },
  started: ([now, pod]) => scheduler.apply(now, [{ tag: "started", val: pod }]),
  release: ([now]) => {
    const { pods, wakeAt } = scheduler.release(now, 100);
    return [...pods, "wake", wakeAt ?? "none"].join(" ");
  },
};

for (const line of readFileSync(process.argv[2], "utf8").trim().split("\n")) {
  const [name, ...words] = line.split(" ");
  const numbers = words.filter((word) => /^\d+$/.test(word)).map(BigInt);
  try {
    console.log(String(calls[name](numbers, words) ?? "ok"));
  } catch (error) {
    // jco throws the component's own errors as strings. Anything else is a trap or a bug here.
    if (typeof error !== "string") throw error;
    console.log("error");
  }
}
