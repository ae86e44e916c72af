"""Measures `forebay load` beside other loaders of a CSV file."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import BENCHES, BenchmarkError, Figures, Json
from .stores import Stores

LATENCY_MS = 10
SIZES = (1_000, 1_000_000)
# Only Forebay loads this many rows, to show its memory. The stand-in counts them and keeps none.
LARGEST = 10_000_000
PEERS = ("boto3", "dynamodb-csv", "awswrangler")
COLUMNS = {
    "pk": "S",
    "sk": "S",
    "name": "S",
    "brand": "S",
    "price": "N",
    "stock": "N",
    "weight": "N",
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def cells(row: int) -> list[str]:
    return [
        f"SHOP#{row % 997:04}",
        f"SKU#{row:08}",
        f"Steel kettle model {row % 5000}",
        ("Acme", "Borealis", "Corvid")[row % 3],
        f"{row % 400 + 1}.{row % 7 + 1}5",
        str(row % 250),
        f"0.{row % 9 + 1}",
    ]


def write_parts(folder: Path, rows: int, parts: int) -> list[Path]:
    """Splits the rows among files, so that a peer can use several processes."""
    paths = [folder / f"{rows}-{parts}-{part}.csv" for part in range(parts)]
    for part, path in enumerate(paths):
        if not path.exists():
            with path.open("w") as file:
                file.write(",".join(COLUMNS) + "\n")
                file.writelines(",".join(cells(row)) + "\n" for row in range(part, rows, parts))
    return paths


def commands(loader: str, forebay: Path, folder: Path, rows: int) -> Iterator[list[str]]:
    """Yields the commands that together load the rows, and that run side by side."""
    is_large = rows > SIZES[0]
    if loader == "forebay":
        table = "discarded" if rows == LARGEST else "data"
        yield [
            str(forebay),
            "load",
            str(write_parts(folder, rows, 1)[0]),
            "--table",
            table,
            "--yes",
        ]
    elif loader == "dynamodb-csv":
        # It has no threads, so only processes can keep several of its calls in flight.
        types = {"S": "S", "N": "D"}
        for path in write_parts(folder, rows, 16 if is_large else 1):
            spec = "".join(f"{name}={types[kind]}\n" for name, kind in COLUMNS.items())
            Path(f"{path}.spec").write_text(f"[CSV_SPEC]\n{spec}")
            yield [str(Path(sys.executable).with_name(loader)), "-i", "-t", "data", "-f", str(path)]
    else:
        script = str(BENCHES / "peers/python/load.py")
        for path in write_parts(folder, rows, (os.cpu_count() or 1) if is_large else 1):
            yield [sys.executable, script, loader, str(path), "data", "8"]


def run(stores: Stores, folder: Path, all_commands: list[list[str]]) -> Cost:
    url = stores.url(tls=False)
    keys = {"AWS_ACCESS_KEY_ID": "bench", "AWS_SECRET_ACCESS_KEY": "bench"}
    lines = {**keys, "REGION": "us-east-1", "ENDPOINT_URL": url}
    config = "".join(f"{name}={value}\n" for name, value in lines.items())
    (folder / "config.ini").write_text(f"[AWS]\n{config}")
    # No environment is inherited, so no profile, key or proxy of the user's can lead to AWS.
    environment = {
        **keys,
        "HOME": str(folder),
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL": url,
    }

    began, cpu_seconds, kilobytes = time.perf_counter(), 0.0, 0
    with (folder / "output").open("w") as log:
        processes = [
            subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
            for command in all_commands
        ]
        for process in processes:
            _, process.returncode, usage = os.wait4(process.pid, 0)
            cpu_seconds += usage.ru_utime + usage.ru_stime
            kilobytes += usage.ru_maxrss
    if any(process.returncode for process in processes):
        raise BenchmarkError(f"{all_commands[0]}: {(folder / 'output').read_text()[-2000:]}")
    return Cost(time.perf_counter() - began, cpu_seconds, kilobytes / 1024)


def verify(stores: Stores, loader: str, rows: int) -> None:
    """Fails unless every row was written, and a thousand of them have all of their values."""
    written = stores.take_counts()["rowsWritten"]
    items: list[Json] = [
        {name: {kind: cell} for (name, kind), cell in zip(COLUMNS.items(), cells(row), strict=True)}
        for row in range(0, rows, rows // 1000)
    ]
    if written != rows or (rows != LARGEST and not stores.command("holds", items=items)):
        raise BenchmarkError(f"{loader} wrote {written} of {rows} rows, or wrote them wrongly")


def measure(stores: Stores, forebay: Path, folder: Path) -> Figures:
    figures: Figures = {}
    cases = [(loader, rows) for rows in SIZES for loader in ("forebay", *PEERS)]
    for loader, rows in [*cases, ("forebay", LARGEST)]:
        costs = []
        for _ in range(5 if rows == SIZES[0] else 1):
            stores.reset(latency_ms=LATENCY_MS)
            costs.append(run(stores, folder, list(commands(loader, forebay, folder, rows))))
            verify(stores, loader, rows)
        median = sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]
        print(f"{loader}, {rows} rows: {median}", file=sys.stderr)
        figures[f"{loader}.{rows}.seconds"] = median.seconds
        figures[f"{loader}.{rows}.cpu_seconds"] = median.cpu_seconds
        figures[f"{loader}.{rows}.megabytes"] = median.megabytes
    return figures


def table(figures: Figures) -> str:
    lines = [["Figure", "Forebay", *PEERS, "Ratio"], ["---"] * (len(PEERS) + 3)]
    for rows in SIZES:
        for label, name in (
            ("rows per CPU-second", "cpu_seconds"),
            ("seconds", "seconds"),
            ("peak memory, MB", "megabytes"),
        ):
            costs = [figures[f"{loader}.{rows}.{name}"] for loader in ("forebay", *PEERS)]
            formats = {"cpu_seconds": "{:,.0f}", "seconds": "{:.2f}", "megabytes": "{:,.0f}"}
            shown = [rows / cost if name == "cpu_seconds" else cost for cost in costs]
            ratio = f"{min(costs[1:]) / costs[0]:.1f}×"
            lines.append([f"{rows:,} rows: {label}", *map(formats[name].format, shown), ratio])
    own = f"{figures[f'forebay.{LARGEST}.megabytes']:.0f}"
    lines.append([f"{LARGEST:,} rows: peak memory, MB", own, *[""] * (len(PEERS) + 1)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
