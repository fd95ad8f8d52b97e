"""The headline chart: a panel of bars for each network, as SVG.

An image cannot know the colour of the page around it, so the background is clear and every colour
is a middle tone, with a contrast of at least 4 against both white and near-black.
"""

import math
import re
from html import escape

from benchmarks.contenders import ENGINE_TITLES, PYCONV, SESSION, WEBGL_PEERS
from benchmarks.formats import figure
from benchmarks.results import Record, Results, speedup

TEXT, ACCENT, PEER = "#767e89", "#2f7fe8", "#8c959f"
FONT = "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif"
COLUMNS, PANEL_WIDTH, GAP, MARGIN = 2, 410, 28, 8
LABEL_WIDTH, BAR_WIDTH, BAR_HEIGHT, ROW_HEIGHT = 174, 176, 13, 21
HEADER_HEIGHT, PANEL_TITLE_HEIGHT = 74, 24
TITLE = "Time per inference, host array to host array"
REASONS = {"wrong": "wrong answer", "failed": "does not run"}


def render_chart(results: Results) -> str:
    """The SVG text, or nothing if no network was timed."""
    panels = {name: _bars(results, name) for name in results.names("network", "host")}
    if not panels:
        return ""
    panel_height = PANEL_TITLE_HEIGHT + ROW_HEIGHT * max(map(len, panels.values())) + 16
    width = 2 * MARGIN + COLUMNS * PANEL_WIDTH + (COLUMNS - 1) * GAP
    height = HEADER_HEIGHT + panel_height * math.ceil(len(panels) / COLUMNS) - 20
    machine = results.machine
    subtitle = f"float32, shorter is better · {_device(machine['renderer'])} · {machine['browser']}"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" role="img"'
        f' viewBox="0 0 {width} {height}" font-family="{FONT}" font-size="12" fill="{TEXT}">',
        f"<title>{TITLE}</title>",
        _text(MARGIN, 22, TITLE, 'font-size="17" font-weight="600"'),
        _text(MARGIN, 42, subtitle),
    ]
    for index, (name, bars) in enumerate(panels.items()):
        row, column = divmod(index, COLUMNS)
        x, y = MARGIN + column * (PANEL_WIDTH + GAP), HEADER_HEIGHT + row * panel_height
        parts += [f'<g transform="translate({x} {y})">', *_panel(results, name, bars), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _bars(results: Results, name: str) -> list[Record]:
    """Each engine at its best, but for a peer that ran nothing on this machine."""
    working = {PYCONV} | {record.engine for record in results.records if record.status == "ok"}
    records = [
        results.best(name, "host", [engine], SESSION.setting if engine == PYCONV else None)
        for engine in ENGINE_TITLES
        if engine in working
    ]
    return [record for record in records if record]


def _panel(results: Results, name: str, bars: list[Record]) -> list[str]:
    parts = [_text(0, 0, name, 'font-size="14" font-weight="600"')]
    own = results.best(name, "host", [PYCONV], SESSION.setting)
    if gain := speedup(own, results.best(name, "host", WEBGL_PEERS)):
        headline = f"{gain:.1f}× the best WebGL peer"
        parts.append(_text(LABEL_WIDTH, 0, headline, f'fill="{ACCENT}" font-weight="600"'))
    longest = max((record.ms for record in bars if record.status == "ok"), default=1)
    for index, record in enumerate(bars):
        y = PANEL_TITLE_HEIGHT + index * ROW_HEIGHT
        style = f'fill="{ACCENT}" font-weight="600"' if record.engine == PYCONV else ""
        parts.append(_text(0, y, ENGINE_TITLES[record.engine], style))
        if record.status != "ok":
            parts.append(_text(LABEL_WIDTH, y, REASONS[record.status], 'font-style="italic"'))
            continue
        length = max(1, BAR_WIDTH * record.ms / longest)
        paint = f'fill="{ACCENT}"' if record.engine == PYCONV else f'fill="{PEER}" opacity="0.6"'
        size = f'width="{length:.1f}" height="{BAR_HEIGHT}" rx="2"'
        parts.append(f'<rect x="{LABEL_WIDTH}" y="{y - BAR_HEIGHT + 2}" {size} {paint}/>')
        parts.append(_text(LABEL_WIDTH + length + 6, y, f"{figure(record.ms)} ms", style))
    return parts


def _text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y}" {attributes}>{escape(content)}</text>'


def _device(renderer: str) -> str:
    """The device's name within ANGLE's long description, which repeats the vendor."""
    match = re.search(r"Vulkan [\d.]+ \(([^(]+)", renderer)
    return " ".join(dict.fromkeys(match[1].split())) if match else renderer
