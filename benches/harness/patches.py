"""The scenario of partial updates."""

import json
import random
from collections import Counter

from . import Figures, Json, workload
from .rig import LATENCY_MS, Backlog, Rig, Shape, Write
from .workload import DEVICE, ROWS

REQUESTS = 600
# Three feeds take turns, and each names these fields besides the key and the version.
FEEDS = (("score", "label"), ("heartRate", "temperature"), ("label", "firmware", "worn"))
EDITIONS = 12
FED_DEVICES = 20
WIDTHS = (10, 100)


def patches(rig: Rig) -> Figures:
    """Measures patches beside merges, counts their writes, and weighs their ranks."""
    figures: Figures = {}
    modes: tuple[Write | Shape, ...] = ("merge", "patch")
    for write in modes:
        rig.stores.reset(latency_ms=LATENCY_MS)
        with rig.start("forebay", "process", write=write) as process:
            rig.drain(process, rig.seed(range(REQUESTS, REQUESTS + 100)))
            for edition, phase in enumerate(("new", "corrected")):
                drained = rig.drain(process, rig.seed(range(REQUESTS), edition))
                figures[f"patches.{write}.{phase}.per_cpu"] = drained.rows / drained.cpu_seconds
    for order in ("in_order", "shuffled"):
        counts, rows = feed(rig, shuffle=order == "shuffled"), EDITIONS * FED_DEVICES * ROWS
        figures |= {
            f"patches.{order}.{it}": counts[f"data:{it}"] / rows for it in ("writes", "reads")
        }
    for width in WIDTHS:
        figures[f"patches.{width}.one_row"] = rank_bytes(rig, width, per_row=width)
        figures[f"patches.{width}.many_rows"] = rank_bytes(rig, width, per_row=1)
    return figures


def partial_records(edition: int) -> list[Json]:
    names = ("deviceId", "time", *FEEDS[edition % len(FEEDS)])
    return [
        {name: it[name] for name in names} | {"rev": edition} for it in workload.records(edition)
    ]


def feed(rig: Rig, *, shuffle: bool) -> Counter[str]:
    """Sends every edition for each device, one a run, and returns the calls that all runs made."""
    rig.stores.reset(latency_ms=0)
    chance = random.Random(0)
    orders = [
        chance.sample(range(EDITIONS), EDITIONS) if shuffle else range(EDITIONS)
        for _ in range(FED_DEVICES)
    ]
    counts: Counter[str] = Counter()
    with rig.start("forebay", "process", write="feeds") as process:
        for turn in range(EDITIONS):
            devices: dict[str, str] = {}
            for number, editions in enumerate(orders):
                body = json.dumps(partial_records(editions[turn]))
                devices |= rig.seed_with(range(number, number + 1), body, []).devices
            counts += rig.drain(process, Backlog(devices, [])).counts
    expected = workload.items(0)
    for edition in range(EDITIONS):
        for item, newer in zip(expected, workload.items(edition), strict=True):
            item.update({name: newer[name] for name in FEEDS[edition % len(FEEDS)]})
    rig.verify(Backlog(devices, expected))
    return counts


def rank_bytes(rig: Rig, width: int, *, per_row: int) -> int:
    """Builds one item from rows that each set `per_row` attributes, and weighs its ranks."""
    rig.stores.reset(latency_ms=0)
    values = [(f"attribute{number}", number) for number in range(width - 2)]
    own = {"deviceId": DEVICE, "time": "2026-03-01T10:00:00.000Z"}
    rows = [own | dict(values[first : first + per_row]) for first in range(0, len(values), per_row)]
    key = {"pk": f"DEVICE#{workload.device(0)}", "sk": own["time"]}
    with rig.start("forebay", "process", write="wide") as process:
        expected = workload.typed(key | dict(values))
        rig.drain(process, rig.seed_with(range(1), json.dumps(rows), [expected]))
    return int(rig.stores.command("bytesOf", key=workload.typed(key), prefix="_forebay_readings:"))
