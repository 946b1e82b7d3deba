// Lets 60 tasks go at the pace of Parameter Store's read quota. Run transpile.mjs first.

import { setTimeout as sleep } from "node:timers/promises";

import { buckets } from "./generated/rampmeter.js";

const { name, limit } = buckets.builtIn("ssm:GetParameter", "standard");
const bucket = buckets.Bucket.create({ ...limit, sharePercent: 80 });

/** Resolves once the caller may make one call. */
async function token() {
  let wait;
  while ((wait = bucket.take(process.hrtime.bigint(), 1)) > 0n) {
    await sleep(Math.ceil(Number(wait) / 1e6));
  }
}

const started = performance.now();
await Promise.all(Array.from({ length: 60 }, token));
console.log(`60 calls on ${name} took ${Math.ceil(performance.now() - started)} ms`);
