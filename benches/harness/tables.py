"""The figures as Markdown tables: against their targets, and as a bill."""

import math
from collections.abc import Iterator, Sequence

from . import Figures
from .scenarios import LATENCY_MS, MEMORY_BACKLOGS, WORKERS_LATENCY_MS
from .workload import ROWS

Row = Sequence[str]

# us-east-1 list prices, in dollars a million.
S3_WRITE, S3_GET, WRITE_UNIT, READ_UNIT, HTTP_API, INVOCATION = 5.0, 0.4, 0.625, 0.125, 1.0, 0.2
# x86 Lambda, at the 1,769 MB that buy one vCPU.
VCPU_SECOND = 16.6667 * 1769 / 1024


def number(value: float) -> str:
    """Three significant digits, since runs differ by more than that."""
    decimals = 2 - math.floor(math.log10(value)) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def markdown(rows: Sequence[Row]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def judged(text: str, is_met: bool) -> str:
    return text if is_met else f"{text} (**missed**)"


def results(figures: Figures) -> str:
    """The rows of whichever scenarios ran."""
    sections = {
        "forebay.replace.mb": process_rows,
        "calls.new.writeUnits": call_rows,
        "forebay.cold_ms": cold_rows,
        "forebay.warm_cpu_ms": warm_rows,
        f"backlog.{MEMORY_BACKLOGS[0]}.mb": backlog_rows,
        "workers.twice_percent": worker_rows,
    }
    rows = [row for key, section in sections.items() if key in figures for row in section(figures)]
    return markdown([("Figure", "Target", "Measured", "Forebay", "Node", "Python"), *rows])


def process_rows(figures: Figures) -> Iterator[Row]:
    def trio(ours: str, theirs: str, figure: str) -> list[float]:
        names = (f"forebay.{ours}", f"node.{theirs}", f"python.{theirs}")
        return [figures[f"{name}.{figure}"] for name in names]

    per_cpu, per_second = "rows per CPU-second", f"rows a second at {LATENCY_MS} ms"
    for title, ours, theirs, figure, target in (
        (f"New {per_cpu}; peers batch", "replace", "batch", "new.per_cpu", 4),
        (f"New {per_cpu}; peers conditional", "replace", "replace", "new.per_cpu", 20),
        (f"Corrected {per_cpu}, `replace`", "replace", "replace", "corrected.per_cpu", 4),
        (f"Corrected {per_cpu}, `merge`", "merge", "merge", "corrected.per_cpu", 4),
        (f"New {per_second}; peers batch", "replace", "batch", "new.per_second", 0),
        (f"New {per_second}; peers conditional", "replace", "replace", "new.per_second", 0),
        (f"Corrected {per_second}, `replace`", "replace", "replace", "corrected.per_second", 0),
    ):
        values = trio(ours, theirs, figure)
        ratio = values[0] / values[1]
        goal = f"{target}× Node" if target else ""
        yield title, goal, judged(f"{number(ratio)}×", ratio >= target), *map(number, values)
    memory = trio("replace", "replace", "mb")
    yield at_most("`process` peak memory over those runs, MB; peers conditional", 64, *memory)


def at_most(title: str, target: float, ours: float, *peers: float) -> Row:
    measured = judged(number(ours), ours <= target)
    return title, f"≤ {target}", measured, *([*map(number, (ours, *peers))] if peers else [""] * 3)


def call_rows(figures: Figures) -> Iterator[Row]:
    for phase in ("new", "resent"):
        units = figures[f"calls.{phase}.writeUnits"] / ROWS
        yield at_most(f"Write units a row, receipts included, all {phase}", 1.05, units)
    calls = {
        name: figures.get(f"calls.new.s3:{name}", 0)
        for name in ("PUT", "GET", "COPY", "LIST", "DELETE")
    }
    is_met = max(calls.values()) <= 1 and calls["LIST"] < 1 and calls["DELETE"] < 1
    measured = judged(", ".join(f"{count:g} {name}" for name, count in calls.items()), is_met)
    yield "S3 calls a request", "1 PUT, 1 GET, 1 COPY, a share of the rest", measured, "", "", ""


def less_than_peers(figures: Figures, title: str, figure: str, target: int) -> Row:
    values = [figures[f"{name}.{figure}"] for name in ("forebay", "node", "python")]
    ratio = min(values[1:]) / values[0]
    goal = f"{target}× less than either" if target else ""
    return title, goal, judged(f"{number(ratio)}×", ratio >= target), *map(number, values)


def cold_rows(figures: Figures) -> Iterator[Row]:
    yield less_than_peers(figures, "`receive` start to first 202, ms", "cold_ms", 25)
    yield less_than_peers(figures, "The same with TLS, ms", "cold_tls_ms", 0)


def warm_rows(figures: Figures) -> Iterator[Row]:
    yield less_than_peers(figures, "`receive` CPU a warm request, ms", "warm_cpu_ms", 6)
    memory = [figures[f"{name}.receive_mb"] for name in ("forebay", "node", "python")]
    yield at_most("`receive` peak memory, MB", 16, *memory)


def backlog_rows(figures: Figures) -> Iterator[Row]:
    for requests in MEMORY_BACKLOGS:
        title = f"`process` peak memory, backlog of {requests:,}, MB"
        yield at_most(title, 64, figures[f"backlog.{requests}.mb"])
    for requests in MEMORY_BACKLOGS[1:]:
        seconds = number(figures[f"backlog.{requests}.seconds"])
        yield f"Seconds to clear a backlog of {requests:,}", "", seconds, "", "", ""


def worker_rows(figures: Figures) -> Iterator[Row]:
    one, four = figures["workers.1.per_second"], figures["workers.4.per_second"]
    title = f"Four workers against one, rows a second at {WORKERS_LATENCY_MS} ms"
    measured = judged(f"{number(four / one)}×", four / one >= 3.5)
    yield title, "3.5×", measured, f"{number(four)} against {number(one)}", "", ""
    yield at_most("Rows written twice with four workers, %", 2, figures["workers.twice_percent"])


def cost(figures: Figures) -> str:
    """A million requests of new rows."""

    def counted(*names: str) -> float:
        return sum(figures[f"calls.new.{name}"] for name in names)

    cpu = figures["forebay.warm_cpu_ms"] / 1000 + ROWS / figures["forebay.replace.new.per_cpu"]
    lines = (
        ("DynamoDB write units", counted("writeUnits"), WRITE_UNIT),
        ("DynamoDB read units", counted("readUnits"), READ_UNIT),
        ("S3 PUT, COPY and LIST", counted("s3:PUT", "s3:COPY", "s3:LIST"), S3_WRITE),
        ("S3 GET", counted("s3:GET"), S3_GET),
        ("HTTP API requests", 1, HTTP_API),
        ("Lambda invocations", 1, INVOCATION),
        ("Lambda vCPU-seconds, both functions", cpu, VCPU_SECOND),
    )
    rows = [
        (name, number(each), f"{price:.3f}", f"{each * price:.2f}") for name, each, price in lines
    ]
    total = sum(each * price for _, each, price in lines)
    head = ("Item", "A request", "USD a million", "USD a million requests")
    return markdown([head, *rows, ("**Total**", "", "", f"**{total:.2f}**")])
