"""Authenticates a request, checks that its body parses, stores it and answers 202."""

import hashlib
import hmac
import json
import os
import time
import uuid

import boto3
from botocore.config import Config
from runtime import Json, serve

BUCKET = os.environ["FOREBAY_BUCKET"]
TOKEN_HASH = os.environ["FOREBAY_TOKEN_SHA256"]

s3 = boto3.client("s3", config=Config(parameter_validation=False))


def receive(event: Json) -> Json:
    token = event["headers"].get("authorization", "").removeprefix("Bearer ")
    if not hmac.compare_digest(hashlib.sha256(token.encode()).hexdigest(), TOKEN_HASH):
        return {"statusCode": 401}
    try:
        json.loads(event["body"])
    except ValueError:
        return {"statusCode": 400}
    request = f"{time.time_ns()}-{uuid.uuid4()}"
    s3.put_object(Bucket=BUCKET, Key=f"pending/readings/{request}", Body=event["body"].encode())
    return {
        "statusCode": 202,
        "headers": {
            "content-type": "application/json",
            "location": f"{event['rawPath']}/{request}",
        },
        "body": json.dumps({"requestId": request, "status": "pending"}),
    }


if __name__ == "__main__":
    serve(receive)
