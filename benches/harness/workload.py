"""The requests that every function is given, and the items that they must become."""

import json
import random
import time
import uuid

from . import Json

ROWS = 60
TOKEN = "a-token-for-the-benchmark-only"
# Each request holds an hour of one device. The stand-in replaces this text with the device's id.
DEVICE = "@device@"


def records(edition: int) -> list[Json]:
    """Returns a request's records. A later `edition` has other scores under the same keys."""
    return [
        {
            "deviceId": DEVICE,
            "time": f"2026-03-01T19:{minute:02}:00+09:00",
            "score": (edition * 10_000 + minute * 130 + 7) / 1000,
            "heartRate": 58 + minute,
            "temperature": (3601 + minute * 10) / 100,
            "label": "elevated" if minute % 7 == 0 else "normal",
            "firmware": "4.12.0",
            "worn": minute % 11 != 0,
        }
        for minute in range(ROWS)
    ]


def body(edition: int, rows: int = ROWS) -> str:
    return json.dumps(records(edition)[:rows], separators=(",", ":"))


def typed(fields: Json) -> Json:
    """Returns an item as DynamoDB's JSON."""
    kinds = {str: "S", int: "N", float: "N"}
    return {
        name: {"BOOL": value} if type(value) is bool else {kinds[type(value)]: str(value)}
        for name, value in fields.items()
    }


def items(edition: int) -> list[Json]:
    expected = []
    for minute, record in enumerate(records(edition)):
        utc = f"2026-03-01T10:{minute:02}:00.000Z"
        expected.append(typed(record | {"pk": f"DEVICE#{DEVICE}", "sk": utc, "time": utc}))
    return expected


def device(number: int) -> str:
    return f"wristband-{number:06}"


def pending_key(request_id: str) -> str:
    return f"pending/readings/{request_id}.default"


def new_request_id() -> str:
    """Returns a UUIDv7, with the fraction of the millisecond where Forebay puts it."""
    millis, nanos = divmod(time.time_ns(), 1_000_000)
    high = millis << 16 | 0x7000 | nanos * 4096 // 1_000_000
    return str(uuid.UUID(int=high << 64 | 0b10 << 62 | random.getrandbits(62)))


def post_event(device_number: int = 0, dataset: str = "readings", rows: int = ROWS) -> bytes:
    """Returns the event that an HTTP API hands to `receive`."""
    path, host = f"/v1/datasets/{dataset}/requests", "api.example.com"
    content = body(0, rows).replace(DEVICE, device(device_number))
    event = {
        "version": "2.0",
        "routeKey": "$default",
        "rawPath": path,
        "rawQueryString": "",
        "headers": {
            "accept": "*/*",
            "authorization": f"Bearer {TOKEN}",
            "content-length": str(len(content)),
            "content-type": "application/json",
            "host": host,
            "user-agent": "bench",
            "x-forwarded-for": "192.0.2.1",
            "x-forwarded-port": "443",
            "x-forwarded-proto": "https",
        },
        "requestContext": {
            "accountId": "123456789012",
            "apiId": "bench",
            "domainName": host,
            "domainPrefix": "api",
            "http": {
                "method": "POST",
                "path": path,
                "protocol": "HTTP/1.1",
                "sourceIp": "192.0.2.1",
                "userAgent": "bench",
            },
            "requestId": "bench",
            "routeKey": "$default",
            "stage": "$default",
            "time": "01/Mar/2026:11:00:02 +0000",
            "timeEpoch": 1772362802000,
        },
        "body": content,
        "isBase64Encoded": False,
    }
    return json.dumps(event).encode()
