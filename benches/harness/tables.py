"""The figures as Markdown tables: beside the peers', and as a bill."""

import math
from collections.abc import Iterator, Sequence

from . import Figures
from .arrivals import RATES
from .exports import FEW_ROWS, MANY_ROWS, SHARED_ROWS
from .patches import WIDTHS
from .rig import LATENCY_MS, WORKERS_LATENCY_MS
from .scenarios import (
    MANY_PRODUCTS,
    MEMORY_BACKLOGS,
    PRICED_PRODUCTS,
)
from .workload import ROWS

Row = Sequence[str]

# These are the list prices of us-east-1, in dollars a million.
S3_WRITE, S3_GET, WRITE_UNIT, READ_UNIT, HTTP_API, INVOCATION = 5.0, 0.4, 0.625, 0.125, 1.0, 0.2
SQS, GB_SECOND = 0.4, 16.6667
# This is the price of x86 Lambda at 1,769 MB, the size that has one vCPU.
VCPU_SECOND = GB_SECOND * 1769 / 1024


def number(value: float) -> str:
    """Formats three significant digits, since runs differ by more than that."""
    decimals = 2 - math.floor(math.log10(value)) if value else 0
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def markdown(rows: Sequence[Row]) -> str:
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def row(title: str, *values: float, ratio: float | None = None) -> Row:
    """Formats a row with Forebay's value, and the peers' values if they have any."""
    cells = [*map(number, values), "", ""][:3]
    return title, *cells, "" if ratio is None else f"{number(ratio)}×"


def results(figures: Figures) -> str:
    """Formats the rows of whichever scenarios ran."""
    sections = {
        "forebay.replace.mb": process_rows,
        "calls.new.writeUnits": call_rows,
        "deletes.deletes.writeUnits": delete_rows,
        "children.new.per_cpu": children_rows,
        "patches.shuffled.writes": patch_rows,
        f"snapshots.{MANY_PRODUCTS}.cut.mb": snapshot_rows,
        "forebay.cold_ms": cold_rows,
        "forebay.warm_cpu_ms": warm_rows,
        "senders.many.cpu_ms": sender_rows,
        f"backlog.{MEMORY_BACKLOGS[0]}.mb": backlog_rows,
        "workers.twice_percent": worker_rows,
        "segments.4.seconds": segment_rows,
        f"formats.parquet.{MANY_ROWS}.mb": format_rows,
        "arrivals.1.median_ms": arrival_rows,
    }
    rows = [each for key, rows in sections.items() if key in figures for each in rows(figures)]
    return markdown([("Figure", "Forebay", "Node", "Python", "Ratio"), *rows])


def process_rows(figures: Figures) -> Iterator[Row]:
    def trio(ours: str, theirs: str, figure: str) -> list[float]:
        names = (f"forebay.{ours}", f"node.{theirs}", f"python.{theirs}")
        return [figures[f"{name}.{figure}"] for name in names]

    per_cpu, per_second = "rows per CPU-second", f"rows a second at {LATENCY_MS} ms"
    for title, ours, theirs, figure in (
        (f"New {per_cpu}; peers batch", "replace", "batch", "new.per_cpu"),
        (f"New {per_cpu}; peers conditional", "replace", "replace", "new.per_cpu"),
        (f"Corrected {per_cpu}, `replace`", "replace", "replace", "corrected.per_cpu"),
        (f"Corrected {per_cpu}, `merge`", "merge", "merge", "corrected.per_cpu"),
        (f"New {per_second}; peers batch", "replace", "batch", "new.per_second"),
        (f"New {per_second}; peers conditional", "replace", "replace", "new.per_second"),
        (f"Corrected {per_second}, `replace`", "replace", "replace", "corrected.per_second"),
    ):
        values = trio(ours, theirs, figure)
        yield row(title, *values, ratio=values[0] / max(values[1:]))
    memory = trio("replace", "replace", "mb")
    yield row("`process` peak memory over those runs, MB; peers conditional", *memory)


def call_rows(figures: Figures) -> Iterator[Row]:
    for phase in ("new", "resent"):
        units = figures[f"calls.{phase}.writeUnits"] / ROWS
        yield row(f"Write units a row, receipts included, all {phase}", units)
    names = ("PUT", "GET", "COPY", "LIST", "DELETE")
    calls = ", ".join(f"{figures.get(f'calls.new.s3:{name}', 0):g} {name}" for name in names)
    yield "S3 calls a request", calls, "", "", ""
    for phase, size in (("new", f"{ROWS} rows"), ("single", "one row")):
        dollars = price(figures, f"calls.{phase}") + HTTP_API + INVOCATION
        yield f"USD for the calls of a million requests of {size}", f"{dollars:.2f}", "", "", ""


def price(figures: Figures, prefix: str, *, with_s3: bool = True) -> float:
    """Returns the price of the calls counted under this prefix, in millionths of a dollar."""
    prices = {"writeUnits": WRITE_UNIT, "readUnits": READ_UNIT}
    if with_s3:
        prices |= {"s3:PUT": S3_WRITE, "s3:COPY": S3_WRITE, "s3:LIST": S3_WRITE, "s3:GET": S3_GET}
    return sum(figures.get(f"{prefix}.{name}", 0) * each for name, each in prices.items())


def delete_rows(figures: Figures) -> Iterator[Row]:
    plain, deletes = (
        price(figures, f"deletes.{it}", with_s3=False) for it in ("replace", "deletes")
    )
    yield row("DynamoDB's price for new rows with `delete_when`, as a multiple", deletes / plain)


def children_rows(figures: Figures) -> Iterator[Row]:
    for phase in ("new", "changed"):
        name, title = f"children.{phase}", f"{phase.capitalize()} orders of five lines"
        multiple = price(figures, name, with_s3=False) / WRITE_UNIT
        yield row(f"{title}, DynamoDB's price as a multiple of one write an item", multiple)
        share = figures[f"{name}.per_cpu"] / figures[f"{name}.flat_per_cpu"]
        yield row(f"{title}, items per CPU-second as % of {phase} flat rows", share * 100)


def patch_rows(figures: Figures) -> Iterator[Row]:
    def own(title: str, *names: str) -> Row:
        return title, ", ".join(number(figures[f"patches.{name}"]) for name in names), "", "", ""

    for phase in ("new", "corrected"):
        title = f"{phase.capitalize()} rows per CPU-second: `patch`, `merge`"
        yield own(title, f"patch.{phase}.per_cpu", f"merge.{phase}.per_cpu")
    for order in ("in_order", "shuffled"):
        title = f"Patches of three feeds, {order.replace('_', ' ')}: writes and reads a row"
        yield own(title, f"{order}.writes", f"{order}.reads")
    for width in WIDTHS:
        title = f"Bytes of ranks for {width} attributes: set by one row, by a row each"
        yield own(title, f"{width}.one_row", f"{width}.many_rows")


def snapshot_rows(figures: Figures) -> Iterator[Row]:
    load, resent = (
        price(figures, f"snapshots.{PRICED_PRODUCTS}.{it}") for it in ("load", "resent")
    )
    title = f"Snapshot of {PRICED_PRODUCTS:,} products"
    yield row(f"{title}, cents for the calls of the first load", load / 10_000)
    yield row(f"{title}, % of that when it is resent with 1% changed", resent / load * 100)
    title, phases = f"Snapshot of {MANY_PRODUCTS:,}", ("load", "resent", "cut")
    names = [f"snapshots.{MANY_PRODUCTS}.{phase}" for phase in phases]
    yield row(f"{title}, peak memory, MB", max(figures[f"{name}.mb"] for name in names))
    seconds = ", ".join(number(figures[f"{name}.seconds"]) for name in names)
    yield f"{title}, seconds to load, to resend, and to remove a tenth", seconds, "", "", ""


def less_than_peers(figures: Figures, title: str, figure: str) -> Row:
    values = [figures[f"{name}.{figure}"] for name in ("forebay", "node", "python")]
    return row(title, *values, ratio=min(values[1:]) / values[0])


def cold_rows(figures: Figures) -> Iterator[Row]:
    yield less_than_peers(figures, "`receive` start to first 202, ms", "cold_ms")
    yield less_than_peers(figures, "The same with TLS, ms", "cold_tls_ms")


def warm_rows(figures: Figures) -> Iterator[Row]:
    yield less_than_peers(figures, "`receive` CPU a warm request, ms", "warm_cpu_ms")
    memory = [figures[f"{name}.receive_mb"] for name in ("forebay", "node", "python")]
    yield row("`receive` peak memory, MB", *memory)


def sender_rows(figures: Figures) -> Iterator[Row]:
    for title, figure in (("start to first 202", "cold_ms"), ("CPU a request", "cpu_ms")):
        values = ", ".join(number(figures[f"senders.{name}.{figure}"]) for name in ("one", "many"))
        yield f"`receive` {title} with 1 and with 10,000 added senders, ms", values, "", "", ""


def backlog_rows(figures: Figures) -> Iterator[Row]:
    for requests in MEMORY_BACKLOGS:
        title = f"`process` peak memory, backlog of {requests:,}, MB"
        yield row(title, figures[f"backlog.{requests}.mb"])
    for requests in MEMORY_BACKLOGS[1:]:
        title = f"Seconds to clear a backlog of {requests:,}"
        yield row(title, figures[f"backlog.{requests}.seconds"])


def worker_rows(figures: Figures) -> Iterator[Row]:
    one, four = figures["workers.1.per_second"], figures["workers.4.per_second"]
    title = f"Four workers against one, rows a second at {WORKERS_LATENCY_MS} ms"
    yield title, f"{number(four)} against {number(one)}", "", "", f"{number(four / one)}×"
    yield row("Rows written twice with four workers, %", figures["workers.twice_percent"])


def segment_rows(figures: Figures) -> Iterator[Row]:
    one, four = figures["segments.1.seconds"], figures["segments.4.seconds"]
    title = f"One request of {SHARED_ROWS:,} rows, seconds at {WORKERS_LATENCY_MS} ms"
    seconds = f"{number(four)} against {number(one)}"
    yield f"{title}: four workers against one", seconds, "", "", f"{number(one / four)}×"


def format_rows(figures: Figures) -> Iterator[Row]:
    def own(title: str, *names: str) -> Row:
        return title, ", ".join(number(figures[f"formats.{name}"]) for name in names), "", "", ""

    few, many = f"parquet.{FEW_ROWS}", f"parquet.{MANY_ROWS}"
    title = f"One request of {FEW_ROWS:,} rows, rows per CPU-second: CSV, Parquet"
    yield own(title, f"csv.{FEW_ROWS}.per_cpu", f"{few}.per_cpu")
    title = f"Parquet of {FEW_ROWS:,} and of {MANY_ROWS:,} rows"
    yield own(f"{title}, seconds", f"{few}.seconds", f"{many}.seconds")
    yield own(f"{title}, peak memory, MB", f"{few}.mb", f"{many}.mb")


def arrival_rows(figures: Figures) -> Iterator[Row]:
    def bill(prefix: str) -> float:
        # `process` has 1 GB.
        prices = {"sqs": SQS, "invocations": INVOCATION, "seconds": GB_SECOND}
        others = sum(figures.get(f"{prefix}.{name}", 0) * each for name, each in prices.items())
        return price(figures, prefix) + others

    for rate in RATES:
        title, name = f"On arrival at {rate} a second", f"arrivals.{rate}"
        delays = ", ".join(number(figures[f"{name}.{it}_ms"]) for it in ("median", "p99"))
        what = "ms from the 202 to the last row: median, 99th percentile"
        yield f"{title}, {what}", delays, "", "", ""
        extra = bill(f"{name}.arrival") - bill(f"{name}.minute")
        yield row(f"{title}, USD added to a million requests", extra)


def cost(figures: Figures) -> str:
    """Formats the bill for a million requests of new rows."""

    def counted(*names: str) -> float:
        return sum(figures.get(f"calls.new.{name}", 0) for name in names)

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
    rows = [(name, number(each), f"{usd:.3f}", f"{each * usd:.2f}") for name, each, usd in lines]
    total = sum(each * usd for _, each, usd in lines)
    head = ("Item", "A request", "USD a million", "USD a million requests")
    return markdown([head, *rows, ("**Total**", "", "", f"**{total:.2f}**")])
