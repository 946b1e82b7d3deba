"""Starts many boto3 clients at once, and prints how many gave up on a throttled call.

Usage: retrying_herd.py ENDPOINT CLIENTS CALLS MODE ATTEMPTS
"""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError


def main(endpoint: str, clients: str, calls: str, mode: Any, attempts: str) -> None:
    config = Config(retries={"mode": mode, "total_max_attempts": int(attempts)})
    herd = [boto3.client("ssm", endpoint_url=endpoint, config=config) for _ in range(int(clients))]
    everyone = threading.Barrier(len(herd))

    def fails(client: Any) -> bool:
        everyone.wait()
        try:
            for _ in range(int(calls)):
                client.get_parameters_by_path(Path="/app")
        except ClientError:
            return True
        return False

    with ThreadPoolExecutor(len(herd)) as threads:
        print(sum(threads.map(fails, herd)))


if __name__ == "__main__":
    main(*sys.argv[1:])
