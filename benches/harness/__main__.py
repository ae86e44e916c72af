"""The command line: builds the functions, runs the scenarios and reports."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import ROOT, TOOLS, BenchmarkError, Figures, docs, load, tables
from .rig import Rig
from .scenarios import SCENARIOS
from .stores import Stores


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Benchmarks the Lambda binaries beside Node and Python peers.",
        epilog="example: benches/run --only rows --binaries target/lambda",
    )
    parser.add_argument(
        "--binaries",
        type=Path,
        metavar="DIR",
        help="use DIR/receive/bootstrap and DIR/process/bootstrap, and build nothing",
    )
    parser.add_argument(
        "--load",
        type=Path,
        metavar="COMMAND",
        help="measure `COMMAND load` beside other loaders, in place of the functions",
    )
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument(
        "--only", action="append", choices=SCENARIOS, help="run this scenario; may be repeated"
    )
    scope.add_argument(
        "--write-docs",
        action="store_true",
        help="rewrite the figures in docs/reference/performance.md, and the chart",
    )
    arguments = parser.parse_args()
    for role in ("receive", "process"):
        if arguments.binaries and not (arguments.binaries / role / "bootstrap").is_file():
            parser.error(f"{arguments.binaries} has no {role}/bootstrap")
    return arguments


def build() -> Path:
    binaries = ROOT / "target/lambda"
    command = ["cargo", "lambda", "build", "--release", "--locked", "--lambda-dir", str(binaries)]
    subprocess.run([*command, "-p", "receive", "-p", "process"], cwd=ROOT, check=True)
    return binaries


def measure(binaries: Path, names: list[str]) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder, Stores(Path(folder)) as stores:
        rig = Rig(stores, binaries.resolve(), Path(folder))
        for name in names:
            began = time.monotonic()
            figures |= SCENARIOS[name](rig)
            print(f"{name}: done in {time.monotonic() - began:.0f} s", file=sys.stderr)
    return figures


def benchmark_functions(arguments: argparse.Namespace) -> None:
    figures = measure(arguments.binaries or build(), arguments.only or list(SCENARIOS))
    (TOOLS / "figures.json").write_text(json.dumps(figures, indent=2) + "\n")
    print(tables.results(figures))
    if arguments.write_docs:
        docs.write(figures)


def benchmark_load(arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, Stores(Path(folder)) as stores:
        table = load.table(load.measure(stores, arguments.load.resolve(), Path(folder)))
    print(table)
    if arguments.write_docs:
        docs.replace({"load": f"{docs.machine()}\n\n{table}"})


def main() -> None:
    arguments = parse_arguments()
    try:
        (benchmark_load if arguments.load else benchmark_functions)(arguments)
    except (BenchmarkError, subprocess.CalledProcessError) as error:
        sys.exit(f"benches/run: {error}")


if __name__ == "__main__":
    main()
