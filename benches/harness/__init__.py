"""Measures Forebay's Lambda binaries beside peers that do the same job."""

from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent.parent
ROOT = BENCHES.parent
TOOLS = BENCHES / ".tools"

Json = dict[str, Any]
# Every measured number, by names such as "node.receive.cold_ms".
Figures = dict[str, float]


class BenchmarkError(Exception):
    """A function failed, or did not do its job, so its figures mean nothing."""
