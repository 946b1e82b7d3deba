"""Makes the calls listed in a file, as cases.txt describes them, and prints each answer.

Usage: PYTHONPATH=examples/embed/python python cases.py rampmeter.wasm CALLS
"""

import sys
from collections.abc import Iterable
from pathlib import Path

from wasmtime.component import Record, Variant

from rampmeter import SECOND, Pacer, record


def limit(burst: int, refill: int, period: int = 1, share: int = 100) -> Record:
    sizes = {"burst": burst, "refill": refill, "period_seconds": period, "share_percent": share}
    return record(**sizes, counted_per_second=False)


def policy(base: int, cap: int, attempts: int = 2**32 - 1, kind: str = "equal") -> Record:
    return record(base=base, cap=cap, jitter=kind, max_attempts=attempts)


def config(rate: int) -> Record:
    bucket = record(name="only", limit=limit(rate, rate))
    return record(buckets=[bucket], backoff=policy(SECOND, SECOND), seed=1)


def profile(hold: str, tokens: int) -> Record:
    draws = [record(bucket=0, tokens=tokens)]
    return record(namespace=1, workload=1, priority=0, draws=draws, hold=hold, call_window=0)


def spaced(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


class Host:
    def __init__(self, pacer: Pacer) -> None:
        self.pacer = pacer
        self.bucket: object = None
        self.scheduler: object = None

    def schedule(self, method: str, *args: object) -> object:
        return self.pacer.call("scheduling", f"[method]scheduler.{method}", self.scheduler, *args)

    def answer(self, name: str, *words: str) -> object:
        call, on_bucket = self.pacer.call, self.pacer.bucket
        match name, [int(word) for word in words if word.isdigit()]:
            case "jitter", numbers:
                return call("backoff", name, *numbers)
            case "delay", [base, cap, attempts, failure, seed]:
                return call("backoff", name, policy(base, cap, attempts, words[0]), failure, seed)
            case "is-throttling-error", _:
                return call("backoff", name, *words)
            case "built-in", _:
                quota = call("buckets", name, *words)
                return spaced([quota.name, quota.limit.burst, quota.limit.refill])
            case "create", numbers:
                self.bucket = call("buckets", "[static]bucket.create", limit(*numbers))
            case "restore", _:
                self.bucket = call("buckets", "[static]bucket.restore", bytes.fromhex(words[0]))
            case "take" | "tokens", numbers:
                return on_bucket(name, self.bucket, *numbers)
            case "take-many", numbers:
                return spaced(on_bucket(name, self.bucket, numbers[::2], numbers[1::2]))
            case "throttled", [now, sent_at, base, cap, seed]:
                return on_bucket(name, self.bucket, now, sent_at, policy(base, cap), seed)
            case "set-limit", [now, *numbers]:
                on_bucket(name, self.bucket, now, limit(*numbers))
            case "save", _:
                return on_bucket(name, self.bucket).hex()
            case "schedule", [rate, count, tokens, nodes, lag]:
                workloads = [record(profile=profile(words[0], tokens), pods=count)]
                return spaced(call("scheduling", name, config(rate), workloads, nodes, lag))
            case "queue", [rate, count, tokens]:
                self.scheduler = call("scheduling", "[static]scheduler.create", config(rate), None)
                pods = [record(id=pod, created=pod, site=pod) for pod in range(count)]
                self.schedule("apply", 0, [Variant("queued", (profile(words[0], tokens), pods))])
            case "started", [now, pod]:
                self.schedule("apply", now, [Variant("started", pod)])
            case "release", [now]:
                releases = vars(self.schedule(name, now, 100))
                return spaced([*releases["pods"], "wake", releases["wake-at"]])
            case _:
                raise LookupError(name)
        return "ok"


def main(component: str, calls: str) -> None:
    host = Host(Pacer(Path(component)))
    for line in Path(calls).read_text(encoding="utf-8").splitlines():
        try:
            print(str(host.answer(*line.split())).lower())
        except ValueError:
            print("error")


if __name__ == "__main__":
    main(*sys.argv[1:])
