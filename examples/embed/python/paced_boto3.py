"""Reads a parameter 100 times from 10 threads, without going over the account's quota.

Usage: python paced_boto3.py rampmeter.wasm PARAMETER_NAME
"""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import boto3
from botocore.awsrequest import AWSRequest
from botocore.client import BaseClient

from rampmeter import SECOND, Pacer, record

SHARE_PERCENT = 70
BACKOFF = record(base=SECOND, cap=20 * SECOND, jitter="equal", max_attempts=2**32 - 1)


def pace(client: BaseClient, pacer: Pacer) -> None:
    """Makes every attempt of `client` wait for a token, and backs off if AWS throttles anyway."""
    service = client.meta.service_model.signing_name
    by_name: dict[str, object] = {}
    by_operation: dict[str, object] = {}
    for operation in client.meta.service_model.operation_names:
        try:
            quota = pacer.call("buckets", "built-in", f"{service}:{operation}", "standard")
        except ValueError:
            continue
        if quota.name not in by_name:
            setattr(quota.limit, "share-percent", SHARE_PERCENT)
            by_name[quota.name] = pacer.call("buckets", "[static]bucket.create", quota.limit)
        by_operation[operation] = by_name[quota.name]

    def wait_for_token(request: AWSRequest, operation_name: str, **_: object) -> None:
        if bucket := by_operation.get(operation_name):
            while wait := pacer.bucket("take", bucket, time.monotonic_ns(), 1):
                time.sleep(wait / SECOND)
            request.context["rampmeter"] = (bucket, time.monotonic_ns())

    def watch(parsed_response: dict[str, Any] | None, context: dict[str, Any], **_: object) -> None:
        code = (parsed_response or {}).get("Error", {}).get("Code")
        if code and "rampmeter" in context and pacer.call("backoff", "is-throttling-error", code):
            bucket, sent_at = context["rampmeter"]
            seed = random.getrandbits(64)
            pacer.bucket("throttled", bucket, time.monotonic_ns(), sent_at, BACKOFF, seed)

    client.meta.events.register("request-created", wait_for_token)
    client.meta.events.register("response-received", watch)


def main(component: str, name: str) -> None:
    ssm = boto3.client("ssm")
    pace(ssm, Pacer(Path(component)))
    with ThreadPoolExecutor(10) as threads:
        answers = list(threads.map(lambda _: ssm.get_parameter(Name=name), range(100)))
    retries = sum(answer["ResponseMetadata"]["RetryAttempts"] for answer in answers)
    print(f"{len(answers)} reads, {retries} retries")


if __name__ == "__main__":
    main(*sys.argv[1:])
