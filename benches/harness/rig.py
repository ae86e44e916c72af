"""What the scenarios share: starting a contender, seeding a backlog and checking that it landed."""

import hashlib
import json
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from . import BENCHES, TOOLS, BenchmarkError, Json, workload
from .function import Function
from .stores import Stores

Contender = Literal["forebay", "node", "python"]
# "batch" writes unconditionally, and only the peers have this mode.
Write = Literal["batch", "replace", "merge"]
# Only Forebay has these modes: `replace` with `delete_when`, and the dataset of catalogue.toml.
Mirror = Literal["deletes", "catalogue"]
# Only Forebay has these too: `patch`, the same with a version or undeclared fields, orders,
# the dataset of exports.toml, as it is or with a table that only counts its rows, and shared keys.
Shape = Literal["patch", "feeds", "wide", "orders", "exports", "counted", "senders"]
CONTENDERS: tuple[Contender, ...] = ("forebay", "node", "python")
TICK = b"{}"
LATENCY_MS = 4
WORKERS_LATENCY_MS = 80


@dataclass(frozen=True)
class Backlog:
    devices: dict[str, str]  # Maps each pending key to its device.
    items: list[Json]  # The items that each request must give.


@dataclass(frozen=True)
class Drained:
    rows: int
    cpu_seconds: float
    seconds: float
    counts: Counter[str]


class Rig:
    def __init__(self, stores: Stores, binaries: Path, scratch: Path) -> None:
        self.stores = stores
        self._binaries = binaries
        self.scratch = scratch
        settings = (BENCHES / "forebay.toml").read_text()
        for write in ("replace", "merge", "patch"):
            (scratch / f"{write}.toml").write_text(settings.replace('"replace"', f'"{write}"'))
        deletes = 'delete_when = { field = "op", in = ["d"] }\nwrite ='
        (scratch / "deletes.toml").write_text(settings.replace("write =", deletes))
        shared = settings.replace("write =", "shared_keys = true\nwrite =")
        (scratch / "senders.toml").write_text(shared)
        patch = (scratch / "patch.toml").read_text()
        (scratch / "feeds.toml").write_text(patch.replace("write =", 'version = "rev"\nwrite ='))
        (scratch / "wide.toml").write_text(patch.replace('"drop"', '"keep"'))
        for name in ("catalogue.toml", "orders.toml", "exports.toml"):
            shutil.copy(BENCHES / name, scratch)
        exports = (scratch / "exports.toml").read_text()
        (scratch / "counted.toml").write_text(exports.replace('"data"', '"discarded"'))
        # Seeded objects carry the metadata that `receive` itself gives this body.
        with self.start("forebay", "receive") as receive:
            key = self.post(receive, workload.post_event())
        self._metadata = stores.command("metadata", key=key)

    def start(
        self,
        contender: Contender,
        role: Literal["receive", "process"],
        *,
        write: Write | Mirror | Shape = "replace",
        tls: bool = False,
        workers: int = 1,
    ) -> Function:
        command = {
            "forebay": [str(self._binaries / role / "bootstrap")],
            "node": [shutil.which("node") or "node", str(TOOLS / f"node/{role}.cjs")],
            "python": [sys.executable, str(BENCHES / f"peers/python/{role}.py")],
        }[contender]
        # No environment is inherited, so no profile, key or proxy of the user's can lead to AWS.
        url = self.stores.url(tls=tls)
        environment = {
            "HOME": str(self.scratch),
            "AWS_ACCESS_KEY_ID": "bench",
            "AWS_SECRET_ACCESS_KEY": "bench",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL_S3": url,
            "AWS_ENDPOINT_URL_DYNAMODB": url,
            "AWS_ENDPOINT_URL_LAMBDA": url,
            "AWS_LAMBDA_FUNCTION_NAME": role,
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": "1769",
            "AWS_LAMBDA_FUNCTION_VERSION": "$LATEST",
            "FOREBAY_CONFIG": str(self.scratch / f"{write}.toml"),
            "FOREBAY_BUCKET": "bench",
            "FOREBAY_TABLE": "data",
            "FOREBAY_STATE_TABLE": "state",
            "FOREBAY_TOKEN_SHA256": hashlib.sha256(workload.TOKEN.encode()).hexdigest(),
            "FOREBAY_MAX_WORKERS": str(workers),
            "PEER_WRITE": write,
        }
        if tls:
            # Node adds to the roots that it has built in, so a whole bundle would be read twice.
            variable, roots = {
                "forebay": ("SSL_CERT_FILE", self.stores.bundle),
                "node": ("NODE_EXTRA_CA_CERTS", self.stores.authority),
                "python": ("AWS_CA_BUNDLE", self.stores.bundle),
            }[contender]
            environment[variable] = str(roots)
        return Function(command, environment)

    def post(self, receive: Function, event: bytes) -> str:
        """Posts a request, and returns the key that Forebay would store it under."""
        reply = receive.invoke(event, 30)
        if reply["statusCode"] != 202:
            raise BenchmarkError(f"receive answered {reply}")
        return workload.pending_key(json.loads(reply["body"])["requestId"])

    def seed(self, numbers: range, edition: int = 0) -> Backlog:
        return self.seed_with(numbers, workload.body(edition), workload.items(edition))

    def seed_with(self, numbers: range, body: str, items: list[Json]) -> Backlog:
        """Puts one request for each of these devices under pending/."""
        devices = {
            workload.pending_key(workload.new_request_id()): workload.device(number)
            for number in numbers
        }
        self.stores.command("seed", body=body, metadata=self._metadata, devices=devices)
        return Backlog(devices, items)

    def drain(self, process: Function, backlog: Backlog) -> Drained:
        """Measures one invocation, which must clear the backlog."""
        cpu, began = process.cpu_seconds(), time.perf_counter()
        check_report(process.invoke(TICK))
        cpu, seconds = process.cpu_seconds() - cpu, process.answered - began
        self.verify(backlog)
        rows = len(backlog.devices) * len(backlog.items)
        return Drained(rows, cpu, seconds, self.stores.take_counts())

    def run_with_workers(
        self, count: int, limit: float, *, write: Write | Shape = "replace"
    ) -> float:
        """Starts an instance for the scheduled run and for each Invoke, and times them all."""

        def instance(event: bytes) -> Json:
            with self.start("forebay", "process", write=write, workers=count) as process:
                return process.invoke(event, limit)

        began = time.perf_counter()
        with ThreadPoolExecutor(count) as pool:
            runs = [pool.submit(instance, TICK)]
            while len(runs) < count and not runs[0].done():
                events = self.stores.command("invocations")
                runs += [pool.submit(instance, json.dumps(event).encode()) for event in events]
                time.sleep(0.01)
        seconds = time.perf_counter() - began
        for run in runs:
            check_report(run.result())
        if (invoked := len(runs) + len(self.stores.command("invocations"))) != count:
            raise BenchmarkError(f"{invoked} instances were invoked, not {count}")
        return seconds

    def verify(self, backlog: Backlog) -> None:
        """Fails unless every request is archived, and every value of its rows is in the table."""
        if missing := self.stores.command("missing", items=backlog.items, devices=backlog.devices):
            raise BenchmarkError(f"{len(missing)} requests did not land, such as {missing[0]}")


def check_report(report: Json) -> None:
    for dataset in report.get("datasets", {}).values():
        if dataset["problems"]:
            raise BenchmarkError(f"process reported {dataset}")
