"""The scenario of orders that have lines."""

import json

from . import Figures, Json, workload
from .rig import LATENCY_MS, Rig
from .workload import DEVICE, ROWS

LINES = 5
REQUESTS = 200


def order(number: int, edition: int) -> tuple[Json, list[Json]]:
    """Returns an order's own fields, and its lines. Each `edition` replaces one of the lines."""
    own = {"id": number, "customer": f"customer-{number}", "status": "open", "currency": "EUR"}
    lines = [
        {"sku": f"SKU-{line}", "title": "Kettle", "vendor": "Acme", "quantity": 1 + line}
        | {"price": 19.5, "taxable": True}
        for line in range(edition, edition + LINES)
    ]
    return own | {"total": 120.5 + edition, "paid": True}, lines


def body(edition: int) -> str:
    orders = (order(number, edition) for number in range(ROWS))
    return json.dumps([own | {"shop": DEVICE, "lines": lines} for own, lines in orders])


def items(edition: int) -> list[Json]:
    expected = []
    for number in range(ROWS):
        own, lines = order(number, edition)
        parts = [own | {"sk": "ORDER"}, *(line | {"sk": f"LINE#{line['sku']}"} for line in lines)]
        expected += [workload.typed(part | {"pk": f"ORDER#{DEVICE}#{number}"}) for part in parts]
    return expected


def children(rig: Rig) -> Figures:
    """Measures new orders and then changes to them, beside as many flat rows."""
    figures: Figures = {}
    rig.stores.reset(latency_ms=LATENCY_MS)
    with rig.start("forebay", "process") as process:
        rig.drain(process, rig.seed(range(10_000, 10_100)))
        for edition, phase in enumerate(("new", "changed")):
            flat = rig.drain(process, rig.seed(range(REQUESTS * (1 + LINES)), edition))
            figures[f"children.{phase}.flat_per_cpu"] = flat.rows / flat.cpu_seconds

    rig.stores.reset(latency_ms=LATENCY_MS)
    phases = (("warm_up", range(10_000, 10_020), 0), ("new", range(REQUESTS), 0))
    with rig.start("forebay", "process", write="orders") as process:
        for phase, shops, edition in (*phases, ("changed", range(REQUESTS), 1)):
            drained = rig.drain(process, rig.seed_with(shops, body(edition), items(edition)))
            name = f"children.{phase}"
            figures[f"{name}.per_cpu"] = drained.rows / drained.cpu_seconds
            for call, count in drained.counts.items():
                figures[f"{name}.{call}"] = count / drained.rows
    return figures
