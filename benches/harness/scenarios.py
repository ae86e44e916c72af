"""The measurements. Each scenario starts from empty stores and returns its figures."""

import statistics
from collections.abc import Callable

from . import BenchmarkError, Figures, workload
from .arrivals import arrivals
from .children import children
from .exports import formats, segments
from .patches import patches
from .rig import (
    CONTENDERS,
    LATENCY_MS,
    TICK,
    WORKERS_LATENCY_MS,
    Backlog,
    Contender,
    Mirror,
    Rig,
    Write,
    check_report,
)
from .senders import senders

COLD_STARTS = 15
WARM_REQUESTS = 1000
# Node's compiler needs a long warm-up. After a short warm-up, Node uses twice the CPU.
WARM_UP_REQUESTS: dict[Contender, int] = {"forebay": 200, "node": 3000, "python": 200}
# The number of requests in the backlog that warms `process` up, and in each measured backlog.
BACKLOGS: dict[tuple[Contender, Write], tuple[int, int]] = {
    ("forebay", "replace"): (100, 600),
    ("forebay", "merge"): (100, 600),
    ("node", "batch"): (1800, 600),
    ("node", "replace"): (320, 64),
    ("node", "merge"): (256, 64),
    ("python", "batch"): (16, 160),
    ("python", "replace"): (8, 24),
    ("python", "merge"): (8, 24),
}
COUNTED_REQUESTS = 500
MEMORY_BACKLOGS = (100, 2_000, 20_000)
PRICED_PRODUCTS = 100_000
MANY_PRODUCTS = 1_000_000
WORKERS_SECONDS = 40
WORKERS_BACKLOG = 11_000


def cold(rig: Rig) -> Figures:
    """Times `receive` from its start to its first 202. Contenders alternate, to share any noise."""
    rig.stores.reset(latency_ms=0)
    event = workload.post_event()
    samples: dict[str, list[float]] = {}
    for name, tls in (("cold_ms", False), ("cold_tls_ms", True)):
        for _ in range(COLD_STARTS):
            for contender in CONTENDERS:
                with rig.start(contender, "receive", tls=tls) as receive:
                    rig.post(receive, event)
                milliseconds = (receive.answered - receive.started) * 1000
                samples.setdefault(f"{contender}.{name}", []).append(milliseconds)
    return {name: statistics.median(values) for name, values in samples.items()}


def warm(rig: Rig) -> Figures:
    """Measures the CPU and memory of `receive`, once it is warm."""
    figures = {}
    event = workload.post_event()
    for contender in CONTENDERS:
        rig.stores.reset(latency_ms=0)
        with rig.start(contender, "receive") as receive:
            for requests in (WARM_UP_REQUESTS[contender], WARM_REQUESTS):
                before = receive.cpu_seconds()
                for _ in range(requests):
                    rig.post(receive, event)
                cpu = receive.cpu_seconds() - before
            figures[f"{contender}.warm_cpu_ms"] = cpu / WARM_REQUESTS * 1000
            figures[f"{contender}.receive_mb"] = receive.peak_megabytes()
        if len(rig.stores.command("pending")) != WARM_UP_REQUESTS[contender] + WARM_REQUESTS:
            raise BenchmarkError(f"{contender} did not store every request")
    return figures


def rows(rig: Rig) -> Figures:
    """Measures new rows and then updates to them, in a `process` that a backlog has warmed up."""
    figures = {}
    for (contender, write), (warm_up, requests) in BACKLOGS.items():
        rig.stores.reset(latency_ms=LATENCY_MS)
        name, devices = f"{contender}.{write}", range(requests)
        with rig.start(contender, "process", write=write) as process:
            rig.drain(process, rig.seed(range(requests, requests + warm_up)))
            phases = {"new": rig.drain(process, rig.seed(devices))}
            if write != "batch":
                phases["corrected"] = rig.drain(process, rig.seed(devices, edition=1))
            figures[f"{name}.mb"] = process.peak_megabytes()
        for phase, drained in phases.items():
            figures[f"{name}.{phase}.per_cpu"] = drained.rows / drained.cpu_seconds
            figures[f"{name}.{phase}.per_second"] = drained.rows / drained.seconds
            figures[f"{name}.{phase}.units"] = drained.counts["writeUnits"] / drained.rows
    return figures


def calls(rig: Rig) -> Figures:
    """Counts what both functions are billed for new, resent and single-row requests."""
    figures = {}
    rig.stores.reset(latency_ms=0)
    with rig.start("forebay", "receive") as receive, rig.start("forebay", "process") as process:
        for phase, size in (("new", workload.ROWS), ("resent", workload.ROWS), ("single", 1)):
            if phase == "single":
                rig.stores.reset(latency_ms=0)
            devices = {
                rig.post(receive, workload.post_event(number, rows=size)): workload.device(number)
                for number in range(COUNTED_REQUESTS)
            }
            counts = rig.drain(process, Backlog(devices, workload.items(0)[:size])).counts
            for name, count in counts.items():
                figures[f"calls.{phase}.{name}"] = count / COUNTED_REQUESTS
    return figures


def deletes(rig: Rig) -> Figures:
    """Counts what is billed for new rows, without `delete_when` and with it."""
    figures: Figures = {}
    modes: tuple[Write | Mirror, ...] = ("replace", "deletes")
    for write in modes:
        rig.stores.reset(latency_ms=0)
        with rig.start("forebay", "process", write=write) as process:
            counts = rig.drain(process, rig.seed(range(COUNTED_REQUESTS))).counts
        figures |= {f"deletes.{write}.{name}": count for name, count in counts.items()}
    return figures


def snapshots(rig: Rig) -> Figures:
    """Measures a first load, a resend with 1% of the products changed, and one with 10% gone."""
    figures: Figures = {}
    rig.stores.reset(latency_ms=0)
    with rig.start("forebay", "receive", write="catalogue") as receive:
        key = rig.post(receive, workload.post_event(dataset="products"))
    metadata = rig.stores.command("metadata", key=key.replace("readings", "products"))
    for end in (PRICED_PRODUCTS, MANY_PRODUCTS):
        rig.stores.reset(latency_ms=LATENCY_MS)
        for phase, first, edition in (("load", 0, 0), ("resent", 0, 1), ("cut", end // 10, 1)):
            name, products = (
                f"snapshots.{end}.{phase}",
                {"first": first, "end": end, "edition": edition},
            )
            key = workload.pending_key(workload.new_request_id()).replace("readings", "products")
            rig.stores.command("seedCatalogue", key=key, metadata=metadata, **products)
            with rig.start("forebay", "process", write="catalogue") as process:
                check_report(process.invoke(TICK))
                figures[f"{name}.seconds"] = process.answered - process.started
                figures[f"{name}.mb"] = process.peak_megabytes()
            figures |= {f"{name}.{call}": count for call, count in rig.stores.take_counts().items()}
            if rig.stores.command("pending") or not rig.stores.command("isMirrored", **products):
                raise BenchmarkError(f"the table does not mirror {products}")
    return figures


def backlog(rig: Rig) -> Figures:
    """Measures the peak memory and the time of a fresh `process`, as the backlog grows."""
    figures = {}
    for requests in MEMORY_BACKLOGS:
        rig.stores.reset(latency_ms=LATENCY_MS)
        seeded = rig.seed(range(requests))
        with rig.start("forebay", "process") as process:
            figures[f"backlog.{requests}.seconds"] = rig.drain(process, seeded).seconds
            figures[f"backlog.{requests}.mb"] = process.peak_megabytes()
    return figures


def workers(rig: Rig) -> Figures:
    """Measures a run of fixed length on a backlog that outlasts it, with one worker and four."""
    figures = {}
    for count in (1, 4):
        rig.stores.reset(latency_ms=WORKERS_LATENCY_MS)
        seeded = rig.seed(range(WORKERS_BACKLOG))
        seconds = rig.run_with_workers(count, WORKERS_SECONDS)
        left = set(rig.stores.command("pending"))
        done = {key: device for key, device in seeded.devices.items() if key not in left}
        rig.verify(Backlog(done, seeded.items))
        figures[f"workers.{count}.per_second"] = len(done) * workload.ROWS / seconds
    # Writes that the deadline cut off are repeated by the next run, so that run is counted too.
    rig.stores.command("latency", milliseconds=0)
    with rig.start("forebay", "process") as process:
        twice = rig.drain(process, seeded).counts["rowsWrittenTwice"]
    return figures | {"workers.twice_percent": twice / (len(done) * workload.ROWS) * 100}


SCENARIOS: dict[str, Callable[[Rig], Figures]] = {
    scenario.__name__: scenario
    for scenario in (
        cold,
        warm,
        senders,
        rows,
        calls,
        deletes,
        children,
        patches,
        snapshots,
        backlog,
        workers,
        segments,
        formats,
        arrivals,
    )
}
