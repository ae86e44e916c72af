"""Compares what Forebay reads from real writers' Parquet files with what pyarrow reads."""

import base64
import datetime as dt
import json
import os
import subprocess
import tempfile
import unittest
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq

SETTINGS = """
[datasets.d]
partition_key = { name = "pk", value = "one" }
sort_key = { name = "sk", value = "one" }
ignore_warnings = ["repeated_key"]
"""
SHARED = Path(__file__).parents[3] / "shared/data/parquet"
DECIMALS = {"ms": 3, "us": 6, "ns": 9}


def expected(scalar: Any) -> Any:
    """Returns a value of pyarrow's as a dry run shows it."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_struct(kind):
        return {name: expected(scalar[name]) for name in scalar}
    if pa.types.is_map(kind):
        pairs = ([expected(pair[at]) for at in (0, 1)] for pair in scalar.values)
        return {key if isinstance(key, str) else str(key).lower(): value for key, value in pairs}
    if pa.types.is_nested(kind):
        return [expected(element) for element in scalar.values]
    if pa.types.is_timestamp(kind):
        return str(np.datetime64(scalar.value, kind.unit)) + ("Z" if kind.tz else "")
    if pa.types.is_time(kind):
        return str(np.datetime64(scalar.value, kind.unit)).partition("T")[2]
    if pa.types.is_floating(kind):
        return Decimal(str((np.float64 if kind == pa.float64() else np.float32)(scalar.as_py())))
    value = scalar.as_py()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return str(value) if isinstance(value, dt.date | uuid.UUID) else value


def every_type() -> Any:
    """Returns three rows, of which the last has only nulls."""
    times = [dt.datetime(1969, 12, 31, 23, 59, 59, 999000), dt.datetime(2026, 3, 1, 10)]
    line = pa.struct([("sku", pa.string()), ("price", pa.decimal128(9, 2))])
    columns: dict[str, tuple[list[Any], Any]] = {
        "text": (['서울 "\n\\', ""], pa.string()),
        "flag": ([True, False], pa.bool_()),
        "small": ([-128, 127], pa.int8()),
        "long": ([-(2**63), 2**53 + 1], pa.int64()),
        "unsigned": ([2**32 - 1, 0], pa.uint32()),
        "huge": ([2**64 - 1, 0], pa.uint64()),
        "single": ([0.1, -1e20], pa.float32()),
        "double": ([0.1 + 0.2, 1e-100], pa.float64()),
        "cents": ([Decimal("-0.05"), Decimal("19.90")], pa.decimal128(9, 2)),
        "wide": ([Decimal("-" + "9" * 28 + ".0123456789"), Decimal(0)], pa.decimal128(38, 10)),
        "day": ([dt.date(1, 1, 1), dt.date(2024, 2, 29)], pa.date32()),
        "clock": ([dt.time(0), dt.time(23, 59, 59, 5)], pa.time64("us")),
        "naive": (times, pa.timestamp("ns")),
        "zoned": (times, pa.timestamp("us", "Asia/Seoul")),
        "bytes": ([b"\xff\x00", b""], pa.binary()),
        "lists": ([[[1, None], [], None], []], pa.list_(pa.list_(pa.int32()))),
        "lines": ([[{"sku": "a", "price": Decimal("1.50")}, None], [{}]], pa.list_(line)),
        "point": ([{"x": 1.5, "raw": b"\xfe"}, {"x": None, "raw": None}], None),
        "map": ([[("k", 1), ("n", None)], []], pa.map_(pa.string(), pa.int64())),
    }
    return pa.table({name: pa.array([*all, None], kind) for name, (all, kind) in columns.items()})


class Files(unittest.TestCase):
    maxDiff = None

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.file = self.folder / "rows.parquet"
        (self.folder / "forebay.toml").write_text(SETTINGS)

    def dry_run(self, file: Path) -> Any:
        command = [os.environ["FOREBAY_BIN"], "send", str(file), "--dry-run", "--json"]
        config = ["--config", str(self.folder / "forebay.toml")]
        ran = subprocess.run(command + config, check=False, capture_output=True, text=True)
        self.assertIn("total", ran.stdout, ran.stderr)
        return json.loads(ran.stdout, parse_float=Decimal)

    def assert_read_as_by_pyarrow(self, file: Path, **options: Any) -> None:
        table, result = pq.read_table(file, **options), self.dry_run(file)
        # pyarrow leaves the zone of INT96 open, and Forebay takes it for UTC.
        in_utc = [it.name for it in pq.ParquetFile(file).schema if it.physical_type == "INT96"]
        self.assertEqual((result["total"], result["rejected"]), (len(table), 0), result["errors"])
        self.assertGreaterEqual(len(result["items"]), min(len(table), 100))
        for row, item in enumerate(result["items"]):
            values = {name: expected(table[name][row]) for name in table.column_names}
            values |= {name: values[name] + "Z" for name in in_utc if values[name]}
            self.assertEqual(item, values | {"pk": "one", "sk": "one"})


class Writers(Files):
    def test_pyarrow(self) -> None:
        table = pa.concat_tables([every_type()] * 30)
        for compression in ("none", "snappy", "gzip", "zstd", "lz4"):
            for version, dictionary in (("1.0", True), ("1.0", False), ("2.0", False)):
                with self.subTest(compression=compression, version=version, dictionary=dictionary):
                    pq.write_table(
                        table,
                        self.file,
                        compression=compression,
                        data_page_version=version,
                        use_dictionary=dictionary,
                        row_group_size=40,
                        data_page_size=64,
                        write_batch_size=7,
                        write_page_checksum=True,
                    )
                    self.assert_read_as_by_pyarrow(self.file)

    def test_int96(self) -> None:
        pq.write_table(every_type().select(["naive"]), self.file, flavor="spark")
        self.assert_read_as_by_pyarrow(self.file)

    def test_no_rows(self) -> None:
        pq.write_table(every_type().slice(0, 0), self.file)
        self.assert_read_as_by_pyarrow(self.file)

    def test_pandas(self) -> None:
        frame = every_type().drop_columns(["map"]).to_pandas()
        frame.assign(category=frame["text"].astype("category")).to_parquet(self.file)
        self.assert_read_as_by_pyarrow(self.file)

    def test_polars(self) -> None:
        polars.DataFrame(every_type()).write_parquet(self.file)
        self.assert_read_as_by_pyarrow(self.file)

    def test_duckdb(self) -> None:
        database = duckdb.connect()
        database.register("source", every_type())
        more = "uuid() AS id, 'a'::ENUM('a') AS choice, '[1]'::JSON AS json, [1, 2]::INT[2] AS pair"
        # pyarrow cannot read the unsigned integers of the second version.
        for version, columns in (("V1", "*"), ("V2", "* EXCLUDE (unsigned)")):
            to = f"'{self.file}' (PARQUET_VERSION {version})"
            database.execute(f"COPY (SELECT {columns}, {more} FROM source) TO {to}")
            self.assert_read_as_by_pyarrow(self.file, arrow_extensions_enabled=True)

    def test_an_interval_is_rejected_by_its_column(self) -> None:
        duckdb.execute(f"COPY (SELECT INTERVAL 1 MONTH AS span) TO '{self.file}'")
        (error,) = self.dry_run(self.file)["errors"]
        self.assertEqual((error["code"], error["field"]), ("wrong_type", "span"))


class PublicFiles(Files):
    """Reads files of apache/parquet-testing, from the `shared/data` folder beside the checkout."""

    def test_each_file(self) -> None:
        files = sorted(SHARED.glob("*.parquet"))
        self.assertGreater(len(files), 10)
        for file in files:
            if file.stem != "int96_from_spark":
                with self.subTest(file.name):
                    self.assert_read_as_by_pyarrow(file)

    def test_sparks_distant_years(self) -> None:
        items = self.dry_run(SHARED / "int96_from_spark.parquet")["items"]
        years = [item["a"] and item["a"].rsplit("-", 2)[0] for item in items]
        self.assertEqual(years, ["2024", "2024", "9999", "2024", None, "+290000"])


if __name__ == "__main__":
    unittest.main()
