"""Drains pending/: list, get, map, write, archive, delete. PEER_WRITE chooses the write call."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import boto3
from botocore.config import Config
from runtime import Json, serve

BUCKET = os.environ["FOREBAY_BUCKET"]
TABLE = os.environ["FOREBAY_TABLE"]
THREADS = 8
NEWER = "attribute_not_exists(#tag) OR #tag < :tag"
FIELDS = ("deviceId", "time", "score", "heartRate", "temperature", "label", "firmware", "worn")
NAMES = {f"#{name}": name for name in (*FIELDS, "tag")}
SET_ALL = "SET " + ",".join(f"#{name}=:{name}" for name in NAMES.values())

config = Config(max_pool_connections=THREADS, parameter_validation=False)
s3: Any = boto3.client("s3", config=config)
dynamodb: Any = boto3.client("dynamodb", config=config)
pool = ThreadPoolExecutor(THREADS)


def item_of(record: Json, tag: str) -> Json:
    instant = datetime.fromisoformat(record["time"]).astimezone(UTC)
    stamp = instant.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {
        "pk": {"S": f"DEVICE#{record['deviceId']}"},
        "sk": {"S": stamp},
        "deviceId": {"S": record["deviceId"]},
        "time": {"S": stamp},
        "score": {"N": str(record["score"])},
        "heartRate": {"N": str(record["heartRate"])},
        "temperature": {"N": str(record["temperature"])},
        "label": {"S": record["label"]},
        "firmware": {"S": record["firmware"]},
        "worn": {"BOOL": record["worn"]},
        "tag": {"S": tag},
    }


def batch(items: list[Json]) -> None:
    for start in range(0, len(items), 25):
        left = {TABLE: [{"PutRequest": {"Item": item}} for item in items[start : start + 25]]}
        wait = 0.025
        while left := dynamodb.batch_write_item(RequestItems=left)["UnprocessedItems"]:
            time.sleep(wait)
            wait *= 2


def replace(items: list[Json]) -> None:
    for item in items:
        with suppress(dynamodb.exceptions.ConditionalCheckFailedException):
            dynamodb.put_item(
                TableName=TABLE,
                Item=item,
                ConditionExpression=NEWER,
                ExpressionAttributeNames={"#tag": "tag"},
                ExpressionAttributeValues={":tag": item["tag"]},
            )


def merge(items: list[Json]) -> None:
    for item in items:
        with suppress(dynamodb.exceptions.ConditionalCheckFailedException):
            dynamodb.update_item(
                TableName=TABLE,
                Key={"pk": item["pk"], "sk": item["sk"]},
                UpdateExpression=SET_ALL,
                ConditionExpression=NEWER,
                ExpressionAttributeNames=NAMES,
                ExpressionAttributeValues={f":{name}": item[name] for name in NAMES.values()},
            )


write = {"batch": batch, "replace": replace, "merge": merge}[os.environ["PEER_WRITE"]]


def drain(key: str) -> Json:
    records = json.loads(s3.get_object(Bucket=BUCKET, Key=key)["Body"].read())
    request = key.rpartition("/")[2]
    write([item_of(record, f"{request}#{row:09}") for row, record in enumerate(records)])
    archived = key.replace("pending/", "archive/")
    s3.copy_object(Bucket=BUCKET, Key=archived, CopySource=f"{BUCKET}/{key}")
    return {"Key": key}


def process(_event: Json) -> Json:
    for page in s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="pending/"):
        if done := list(pool.map(drain, (entry["Key"] for entry in page.get("Contents", [])))):
            s3.delete_objects(Bucket=BUCKET, Delete={"Objects": done, "Quiet": True})
    return {}


if __name__ == "__main__":
    serve(process)
