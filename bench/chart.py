"""Throughput as an SVG bar chart: one panel a scenario, each to its own scale."""

from collections.abc import Iterator, Sequence
from html import escape

from bench.contenders import PEER_NAMES
from bench.report import number
from bench.scenario import Metric, Outcome

MARGIN, ROW, BAR = 20, 22, 15
PANEL, LABELS, LONGEST_BAR = 440, 150, 200
COLUMNS = 2
STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-weight: 600 } .note { fill: #59636e }
.page { fill: #fff } .ours { fill: #2563eb } .peer { fill: #a8b1bd }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .note { fill: #9198a1 }
  .page { fill: #0d1117 } .ours { fill: #4c8dff } .peer { fill: #4d5763 }
}
"""

Panel = tuple[str, dict[str, float]]


def svg(outcomes: Sequence[Outcome]) -> str:
    panels = [panel for panel in map(_panel, outcomes) if panel[1]]
    caption = "Checks a second; longer is better. Each panel has its own scale."
    shapes = [f'<text class="note" x="{MARGIN}" y="{MARGIN + 10}">{caption}</text>']
    top = MARGIN + 2 * ROW
    for first in range(0, len(panels), COLUMNS):
        row = panels[first : first + COLUMNS]
        for column, panel in enumerate(row):
            shapes += _draw(panel, MARGIN + column * PANEL, top)
        top += ROW * (2 + max(len(speeds) for _, speeds in row))
    size = f"0 0 {2 * MARGIN + COLUMNS * PANEL} {top - ROW}"
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{size}" role="img">',
            f"<title>{caption}</title><style>{STYLE}</style>",
            '<rect class="page" width="100%" height="100%" rx="8"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(outcome: Outcome) -> Panel:
    scenario, results = outcome
    speeds = {name: runs.median(Metric.THROUGHPUT) for name, runs in results.items()}
    return scenario.title, {name: speed for name, speed in speeds.items() if speed}


def _draw(panel: Panel, left: int, top: int) -> Iterator[str]:
    title, speeds = panel
    yield f'<text class="title" x="{left}" y="{top}">{escape(title)}</text>'
    start = left + LABELS
    for row, (name, speed) in enumerate(speeds.items(), start=1):
        y, length = top + row * ROW, round(LONGEST_BAR * speed / max(speeds.values()))
        kind = "peer" if name.startswith(PEER_NAMES) else "ours"
        yield f'<text x="{start - 8}" y="{y}" text-anchor="end">{escape(name)}</text>'
        yield f'<rect class="{kind}" x="{start}" y="{y - 12}" width="{length}" height="{BAR}"/>'
        yield f'<text x="{start + length + 6}" y="{y}">{number(speed)}</text>'
