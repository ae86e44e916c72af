"""A minimal Lambda runtime, which has less to load than AWS's own client."""

import json
import os
from collections.abc import Callable
from http.client import HTTPConnection
from typing import Any

BASE = "/2018-06-01/runtime/invocation"

Json = dict[str, Any]


def serve(handler: Callable[[Json], Json]) -> None:
    api = HTTPConnection(os.environ["AWS_LAMBDA_RUNTIME_API"])
    while True:
        api.request("GET", f"{BASE}/next")
        event = api.getresponse()
        result = json.dumps(handler(json.load(event))).encode()
        request = event.headers["lambda-runtime-aws-request-id"]
        api.request("POST", f"{BASE}/{request}/response", result)
        api.getresponse().read()
