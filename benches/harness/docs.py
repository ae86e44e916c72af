"""Rewrites the generated parts of the performance page."""

import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

from . import ROOT, Figures, chart, tables

PAGE = ROOT / "docs/reference/performance.md"


def write(figures: Figures) -> None:
    replace(
        {"machine": machine(), "results": tables.results(figures), "cost": tables.cost(figures)}
    )
    PAGE.with_suffix(".svg").write_text(chart.svg(figures))


def replace(parts: dict[str, str]) -> None:
    page = PAGE.read_text()
    for name, text in parts.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        start, end = page.index(opening) + len(opening), page.index(closing)
        page = f"{page[:start]}\n\n{text}\n\n{page[end:]}"
    PAGE.write_text(page)


def machine() -> str:
    processors = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in processors if line.startswith("model name"))
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    node = subprocess.check_output(["node", "--version"], text=True).strip().removeprefix("v")
    return (
        f"Measured on {os.cpu_count()} cores ({next(models, 'model unknown')}, "
        f"{platform.machine()}) with {gigabytes:.0f} GB under Linux, beside Node {node} and "
        f"Python {platform.python_version()} with boto3 {version('boto3')}."
    )
