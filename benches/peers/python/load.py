"""Loads a CSV file as a script would: `load.py boto3|awswrangler FILE TABLE THREADS`."""

import csv
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

NUMBERS = ("price", "stock", "weight")


def read(path: Path) -> list[dict[str, Any]]:
    with path.open(newline="", encoding="utf-8") as file:
        rows: list[dict[str, Any]] = list(csv.DictReader(file))
    for row in rows:
        for name in NUMBERS:
            row[name] = Decimal(row[name])
    return rows


def with_boto3(rows: list[dict[str, Any]], name: str, threads: int) -> None:
    config = Config(parameter_validation=False, max_pool_connections=threads)
    table = boto3.resource("dynamodb", config=config).Table(name)

    def write(first: int) -> None:
        with table.batch_writer() as batch:
            for row in rows[first::threads]:
                batch.put_item(Item=row)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(write, range(threads)))


def with_awswrangler(rows: list[dict[str, Any]], name: str, threads: int) -> None:
    # The import takes most of a second, which the other loader must not pay for.
    import awswrangler  # type: ignore[import-not-found, unused-ignore]

    awswrangler.dynamodb.put_items(items=rows, table_name=name, use_threads=threads)


if __name__ == "__main__":
    load = {"boto3": with_boto3, "awswrangler": with_awswrangler}[sys.argv[1]]
    load(read(Path(sys.argv[2])), sys.argv[3], int(sys.argv[4]))
