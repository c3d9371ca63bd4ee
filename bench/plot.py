"""The side-by-side rates of a run, as bars on one scale, in SVG."""

from collections.abc import Iterable
from html import escape
from itertools import groupby

from bench.report import Row

WIDTH, MARGIN, LINE, THICKNESS = 720, 16, 24, 14
BARS_AT, LONGEST_BAR = 236, 400
# The plot has a ground of its own, since a page's theme need not be the reader's system's.
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.heading { font-weight: 600 }
.note { font-size: 12px; fill: #59636e }
.ground { fill: #fff }
.ours { fill: #2f6fb5; stroke: #2f6fb5 }
.peer { fill: #7d8794; stroke: #7d8794 }
.hollow { fill: none }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .note { fill: #9198a1 }
  .ground { fill: #0d1117 }
  .ours { fill: #6aa7e8; stroke: #6aa7e8 }
}
"""


def svg(rows: Iterable[Row], caption: str) -> str | None:
    """None if no row has a bar."""
    bars = [(row.bar, row.value) for row in rows if row.bar]
    if not bars:
        return None
    scale, y, shapes = LONGEST_BAR / max(rate for _, rate in bars), MARGIN, []
    for group, members in groupby(bars, key=lambda each: each[0].group):
        shapes.append(text(MARGIN, y, group, "heading"))
        for place, (bar, rate) in enumerate(members):
            y += LINE
            shapes.append(text(MARGIN, y, bar.label))
            shapes.append(box(BARS_AT, y, rate * scale, "peer" if place else "ours", is_filled=bar.syncs))
            shapes.append(text(BARS_AT + rate * scale + 8, y, f"{rate:,.0f}"))
        y += LINE * 3 // 2
    for x, meaning, syncs in ((MARGIN, "Syncs before it answers", True), (BARS_AT, "Does not sync", False)):
        shapes += [box(x, y, THICKNESS, "peer", is_filled=syncs), text(x + THICKNESS + 6, y, meaning, "note")]
    shapes.append(text(MARGIN, y + LINE, caption, "note"))
    height = y + LINE + THICKNESS + MARGIN
    summary = "; ".join(f"{bar.label}: {rate:,.0f}" for bar, rate in bars)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">',
        f"<title>Calls a second. {escape(summary)}</title>",
        f"<style>{STYLE}</style>",
        f'<rect class="ground" width="{WIDTH}" height="{height}" rx="6"/>',
        *shapes,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


def text(x: float, y: int, words: str, kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y + THICKNESS - 2}">{escape(words)}</text>'


def box(x: int, y: int, width: float, kind: str, *, is_filled: bool) -> str:
    classes = kind if is_filled else f"{kind} hollow"
    return f'<rect class="{classes}" x="{x}" y="{y}" width="{width:.1f}" height="{THICKNESS}"/>'
