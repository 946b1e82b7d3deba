"""Starts boto3 clients together, and prints what became of their calls as JSON."""

import json
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import boto3
from botocore import xform_name
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import ClientError

INPUTS: dict[str, dict[str, object]] = {
    "GetParameter": {"Name": "/shop/setting"},
    "GetSecretValue": {"SecretId": "orders"},
}


def main(action: str, region: str, clients: int, calls: int, attempts: int) -> None:
    service: Any
    service, operation = action.split(":")
    config = Config(retries={"mode": "standard", "total_max_attempts": attempts})
    starts: list[float] = []
    barrier = threading.Barrier(clients, action=lambda: starts.append(time.monotonic()))
    errors: list[ClientError] = []

    def work(client: BaseClient) -> None:
        call = getattr(client, xform_name(operation))
        barrier.wait()
        for _ in range(calls):
            try:
                call(**INPUTS.get(operation, {}))
            except ClientError as error:
                errors.append(error)

    everyone = [boto3.client(service, region_name=region, config=config) for _ in range(clients)]
    with ThreadPoolExecutor(clients) as threads:
        list(threads.map(work, everyone))

    headers = [error.response["ResponseMetadata"]["HTTPHeaders"] for error in errors]
    outcome = {
        "succeeded": clients * calls - len(errors),
        "errors": Counter(error.response["Error"]["Code"] for error in errors),
        "retry_after": [int(ms) for each in headers if (ms := each.get("x-amz-retry-after"))],
        "seconds": time.monotonic() - starts[0],
    }
    print(json.dumps(outcome))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
