"""Draws docs/speed.svg from the tables of docs/performance.md. `--check` only compares."""

import itertools
import re
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parent.parent / "docs"
PANEL, GAP, MARGIN, LINE = 380, 32, 16, 24
NAMES, LONGEST_BAR = 82, 236
# With a ground of its own, it stays readable where the page's theme is not the system's.
STYLE = """
text { font: 13px system-ui, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.ground { fill: #ffffff; stroke: #d1d9e0 }
.strong { font-weight: bold }
.unit { fill: #59636e }
.ours { fill: #0969da }
.peer { fill: #818b98 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .ground { fill: #0d1117; stroke: #3d444d }
  .unit { fill: #9198a1 }
  .ours { fill: #4493f8 }
}
"""


class Panel(NamedTuple):
    title: str
    unit: str
    bars: dict[str, float]


def tables(page: str) -> Iterator[list[list[str]]]:
    for is_table, lines in itertools.groupby(page.splitlines(), lambda line: line.startswith("|")):
        if is_table:
            yield [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def figure(page: str, corner: str, row: str, column: str) -> float:
    """The number that a cell starts with, in the first table that has these three headings."""
    for headings, *rows in tables(page):
        if headings[0] == corner and column in headings:
            for cells in rows:
                number = re.match(r"\d[\d,.]*", cells[headings.index(column)])
                if cells[0] == row and number:
                    return float(number[0].replace(",", ""))
    sys.exit(f"docs/performance.md has no figure for {row!r} and {column!r} under {corner!r}")


def panels(page: str) -> list[Panel]:
    redactors = ("keyfold", "ripgrep", "kingfisher", "Hermes")
    stores = {"keyfold": "keyfold, 10 profiles", "Vault": "Vault, 10 tenants"}
    proxies = {"keyfold": "`keyfold run`", "nginx": "nginx", "mitmproxy": "mitmproxy"}
    return [
        Panel(
            "Redacting a build log",
            "MB/s on one core",
            {name: figure(page, "MB/s", "build log", name) for name in redactors},
        ),
        Panel(
            "Proxying with TLS",
            "requests a second",
            {
                name: figure(page, "TLS on both sides", row, "requests a second")
                for name, row in proxies.items()
            },
        ),
        Panel(
            "Serving secrets over HTTP",
            "reads a second",
            {name: figure(page, "secret reads", row, "a second") for name, row in stores.items()},
        ),
        Panel(
            "Judging commands",
            "a second, at the median time",
            {
                # The times have two or three digits, so their inverses get two.
                name: float(f"{1e6 / figure(page, 'median µs', 'real lines', name):.2g}")
                for name in ("keyfold", "Hermes")
            },
        ),
    ]


def label(value: float) -> str:
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}"


def drawn(panel: Panel, left: int, top: int) -> Iterator[str]:
    yield f'<g transform="translate({left} {top})">'
    yield f'<text class="strong" y="14">{escape(panel.title)}</text>'
    yield f'<text class="unit" x="{PANEL}" y="14" text-anchor="end">{escape(panel.unit)}</text>'
    for line, (name, value) in enumerate(panel.bars.items(), 1):
        y, length = line * LINE + 2, max(value / max(panel.bars.values()) * LONGEST_BAR, 1)
        kind = "ours" if name == "keyfold" else "peer"
        yield f'<text y="{y + 13}">{escape(name)}</text>'
        yield f'<rect class="{kind}" x="{NAMES}" y="{y}" width="{length:.1f}" height="16"/>'
        yield f'<text x="{NAMES + length + 6:.1f}" y="{y + 13}">{label(value)}</text>'
    yield "</g>"


def described(panel: Panel) -> str:
    bars = "; ".join(f"{name} {label(value)}" for name, value in panel.bars.items())
    return f"{panel.title}, in {panel.unit}: {bars}."


def chart(shown: list[Panel]) -> str:
    """Two panels abreast."""
    shapes: list[str] = []
    top = MARGIN
    for pair in zip(shown[::2], shown[1::2], strict=True):
        for column, panel in enumerate(pair):
            shapes += drawn(panel, MARGIN + column * (PANEL + GAP), top)
        top += (max(len(panel.bars) for panel in pair) + 1) * LINE + MARGIN
    width, height = 2 * (MARGIN + PANEL) + GAP, top + LINE + 4
    note = (
        "Longer is faster. Each panel has its own scale. ripgrep and kingfisher only find secrets."
    )
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" role="img" aria-labelledby="title desc">',
        '<title id="title">The speed of keyfold beside its peers</title>',
        f'<desc id="desc">{escape(" ".join(map(described, shown)))}</desc>',
        f"<style>{STYLE}</style>",
        f'<rect class="ground" x="0.5" y="0.5" width="{width - 1}" height="{height - 1}" rx="6"/>',
        *shapes,
        f'<text class="unit" x="{MARGIN}" y="{top + 10}">{note}</text>',
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit("usage: chart.py [--check]")
    path, svg = DOCS / "speed.svg", chart(panels((DOCS / "performance.md").read_text("utf-8")))
    if not sys.argv[1:]:
        path.write_text(svg, "utf-8")
    elif not path.exists() or path.read_text("utf-8") != svg:
        sys.exit("docs/speed.svg is not what the tables give: run `python3 benches/chart.py`")


if __name__ == "__main__":
    main()
