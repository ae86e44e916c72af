"""The scenarios of one large request: with several workers, and as CSV and as Parquet."""

import base64
import json
import random
from pathlib import Path

import pyarrow  # type: ignore[import-not-found]
import pyarrow.csv  # type: ignore[import-not-found]
import pyarrow.parquet  # type: ignore[import-not-found]

from . import BenchmarkError, Figures, Json, workload
from .rig import LATENCY_MS, TICK, WORKERS_LATENCY_MS, Rig, check_report

SHARED_ROWS = 1_000_000
FEW_ROWS, MANY_ROWS = 500_000, 5_000_000
# This many rows make a row group of 128 MB, because their notes do not compress.
GROUP_ROWS = 850_000
NOTE_BYTES = 138
DEADLINE_SECONDS = 900


def segments(rig: Rig) -> Figures:
    """Times one request from its first pass to its archive, with one worker and with four."""
    figures = {}
    path = write_file(rig.scratch / "shared.csv", SHARED_ROWS)
    last = products(SHARED_ROWS - 1, SHARED_ROWS).to_pylist()[0]
    item = workload.typed({"pk": last["sku"], "sk": "PRODUCT", "stock": last["stock"]})
    for count in (1, 4):
        seed(rig, path, WORKERS_LATENCY_MS)
        figures[f"segments.{count}.seconds"] = rig.run_with_workers(
            count, DEADLINE_SECONDS, write="exports"
        )
        check_written(rig, SHARED_ROWS)
        if not rig.stores.command("holds", items=[item]):
            raise BenchmarkError("the last row is not in the table")
    return figures


def formats(rig: Rig) -> Figures:
    """Measures the same rows as CSV and as Parquet, and ten times as many as Parquet."""
    figures = {}
    for ending, rows in (("csv", FEW_ROWS), ("parquet", FEW_ROWS), ("parquet", MANY_ROWS)):
        path = write_file(rig.scratch / f"products.{ending}", rows)
        seed(rig, path, LATENCY_MS)
        path.unlink()
        with rig.start("forebay", "process", write="counted") as process:
            check_report(process.invoke(TICK, DEADLINE_SECONDS))
            name = f"formats.{ending}.{rows}"
            figures[f"{name}.per_cpu"] = rows / process.cpu_seconds()
            figures[f"{name}.seconds"] = process.answered - process.started
            figures[f"{name}.mb"] = process.peak_megabytes()
        check_written(rig, rows)
    rig.stores.reset(latency_ms=0)
    return figures


def products(first: int, end: int) -> pyarrow.Table:
    numbers = range(first, end)
    notes = base64.b64encode(random.Random(first).randbytes(len(numbers) * NOTE_BYTES)).decode()
    columns = {
        "sku": [f"SKU-{number:07}" for number in numbers],
        "name": [f"Product {number % 50_000}" for number in numbers],
        "price": [(100 + number % 9973) / 4 for number in numbers],
        "stock": [number % 389 for number in numbers],
        "note": [notes[at * NOTE_BYTES : (at + 1) * NOTE_BYTES] for at in range(len(numbers))],
    }
    return pyarrow.table(columns)


def write_file(path: Path, rows: int) -> Path:
    writer = pyarrow.csv.CSVWriter if path.suffix == ".csv" else pyarrow.parquet.ParquetWriter
    with writer(path, products(0, 1).schema) as file:
        for first in range(0, rows, GROUP_ROWS):
            file.write_table(products(first, min(first + GROUP_ROWS, rows)))
    return path


def seed(rig: Rig, path: Path, latency_ms: int) -> None:
    """Empties the stores, and puts the file under pending/ as an upload would."""
    rig.stores.reset(latency_ms=0)
    with rig.start("forebay", "receive", write="exports") as receive:
        posted = rig.post(receive, workload.post_event())
    [(header, encoded)] = rig.stores.command("metadata", key=posted).items()
    manifest: Json = json.loads(base64.b64decode(encoded)) | {"format": path.suffix[1:]}
    metadata = {header: base64.b64encode(json.dumps(manifest).encode()).decode()}
    rig.stores.reset(latency_ms=latency_ms)
    key = workload.pending_key(workload.new_request_id())
    rig.stores.command("seedFile", key=key, metadata=metadata, path=str(path))


def check_written(rig: Rig, rows: int) -> None:
    counts = rig.stores.take_counts()
    written = (counts["rowsWritten"], counts["rowsWrittenTwice"])
    if written != (rows, 0) or rig.stores.command("pending"):
        raise BenchmarkError(f"of {rows} rows, {written} were written once and twice")
