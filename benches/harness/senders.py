"""The cost of `receive` with one added sender, and with 10,000."""

import hashlib
import json
import random
import statistics
import urllib.request

from . import BenchmarkError, Figures, Json, workload
from .rig import Rig

COUNTS = {"one": 1, "many": 10_000}
ROUNDS = 3
COLD_STARTS = 15
REQUESTS = 5_000


def token(number: int) -> str:
    return f"fb_{number:064x}.seller-{number}"


def store(rig: Rig, count: int) -> None:
    """Empties the stores, and puts this many senders in the bucket."""
    rig.stores.reset(latency_ms=0)
    shards: dict[int, Json] = {}
    for number in range(count):
        name = f"seller-{number}"
        shards.setdefault(hashlib.sha256(name.encode()).digest()[0] % 64, {})[name] = {
            "name": name,
            "settings": {"datasets": ["readings"], "max_writes_per_second": 50},
            "tokens": [{"sha256": hashlib.sha256(token(number).encode()).hexdigest()}],
            "addedAt": "2026-03-01T00:00:00Z",
        }
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for shard, records in shards.items():
        url = f"{rig.stores.url(tls=False)}/bench/senders/v1/{shard:02}.json"
        body = json.dumps({"v": 1, "senders": records}, separators=(",", ":")).encode()
        opener.open(urllib.request.Request(url, body, method="PUT")).close()


def senders(rig: Rig) -> Figures:
    """Measures the cold start and the CPU a request. The counts alternate, to share noise."""
    event = workload.post_event()
    chosen = random.Random(1)
    samples: dict[str, list[float]] = {}
    for _ in range(ROUNDS):
        for name, count in COUNTS.items():
            store(rig, count)
            tokens = [token(chosen.randrange(count)).encode() for _ in range(REQUESTS + 1)]
            events = [event.replace(workload.TOKEN.encode(), own) for own in tokens]
            for first in events[:COLD_STARTS]:
                with rig.start("forebay", "receive", write="senders") as receive:
                    rig.post(receive, first)
                milliseconds = (receive.answered - receive.started) * 1000
                samples.setdefault(f"senders.{name}.cold_ms", []).append(milliseconds)

            with rig.start("forebay", "receive", write="senders") as receive:
                rig.post(receive, events[0])
                before = receive.cpu_seconds()
                for later in events[1:]:
                    rig.post(receive, later)
                milliseconds = (receive.cpu_seconds() - before) / REQUESTS * 1000
            samples.setdefault(f"senders.{name}.cpu_ms", []).append(milliseconds)
            if others := [call for call in rig.stores.take_counts() if not call.startswith("s3:")]:
                raise BenchmarkError(f"accepting has called {others}")
    return {name: statistics.median(values) for name, values in samples.items()}
