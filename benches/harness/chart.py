"""The headline figures as an SVG of four bar charts."""

from collections.abc import Iterator

from . import Figures
from .tables import number

WIDTH, HEIGHT = 880, 380
PANEL_WIDTH, LOWER_PANELS, LABEL_WIDTH, BAR_WIDTH, BAR_PITCH = 430, 240, 140, 215, 28
OURS, THEIRS = "#0b6e99", "#aab2bb"

PANELS = {
    ("New rows per CPU-second", "more is better"): {
        "Forebay": "forebay.replace.new.per_cpu",
        "Node, batches": "node.batch.new.per_cpu",
        "Python, batches": "python.batch.new.per_cpu",
        "Node, conditional": "node.replace.new.per_cpu",
        "Python, conditional": "python.replace.new.per_cpu",
    },
    ("Corrected rows per CPU-second", "more is better"): {
        f"{name}, {write}": f"{name.lower()}.{write}.corrected.per_cpu"
        for name in ("Forebay", "Node", "Python")
        for write in ("merge", "replace")
    },
    ("Start to first 202 with TLS, ms", "less is better"): {
        name: f"{name.lower()}.cold_tls_ms" for name in ("Forebay", "Node", "Python")
    },
    ("CPU a warm request, ms", "less is better"): {
        name: f"{name.lower()}.warm_cpu_ms" for name in ("Forebay", "Node", "Python")
    },
}


def svg(figures: Figures) -> str:
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" '
        'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">',
        "<title>Forebay beside Node and Python</title>",
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="8" fill="#fff"/>',
    ]
    for index, ((title, hint), bars) in enumerate(PANELS.items()):
        x, y = 16 + index % 2 * PANEL_WIDTH, index // 2 * LOWER_PANELS
        lines += [
            f'<g transform="translate({x} {y})">',
            f'<text y="30" fill="#656d76"><tspan font-weight="bold" fill="#1f2328">{title}</tspan>'
            f" ({hint})</text>",
            *panel({label: figures[name] for label, name in bars.items()}),
            "</g>",
        ]
    return "\n".join([*lines, "</svg>", ""])


def panel(bars: dict[str, float]) -> Iterator[str]:
    for index, (label, value) in enumerate(bars.items()):
        y, width = 46 + index * BAR_PITCH, max(1, round(value / max(bars.values()) * BAR_WIDTH))
        colour = OURS if label.startswith("Forebay") else THEIRS
        yield f'<text x="{LABEL_WIDTH - 8}" y="{y + 14}" text-anchor="end">{label}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width}" height="19" fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 6}" y="{y + 14}">{number(value)}</text>'
