"""Draw the README's chart from the results that the race saved with --json."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean
from typing import Any

OURS = "forestkit"
JOBS = {
    "boost-fit-31": "Boosting fit",
    "forest-fit": "Forest fit",
    "boost-predict": "Boosted prediction",
    "forest-predict": "Forest prediction",
}
NAMES = {
    "lightgbm": "LightGBM",
    "lightgbm-quant": "LightGBM, quantised",
    "xgboost": "XGBoost",
    "catboost": "CatBoost",
    "intelex": "scikit-learn-intelex",
    "onedal": "oneDAL",
    "ydf": "YDF",
}
PANEL, LABEL, BAR, ROW, MARGIN = 385, 155, 180, 21, 16  # in pixels
# The chart has its own background, as a page's theme need not be the browser's.
STYLE = """
svg { --paper: #fff; --ink: #1f2328; --ours: #1a7f37; --peer: #afb8c1 }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --ours: #3fb950; --peer: #59636e }
}
text { font: 12.5px system-ui, sans-serif; fill: var(--ink) }
.paper { fill: var(--paper) } .ours { fill: var(--ours) } .peer { fill: var(--peer) }
.name { text-anchor: end } .title { font-weight: bold }
"""


def times(heats: list[dict[str, Any]]) -> dict[str, float]:
    """Return each contestant's time over forestkit's, as a geometric mean over the sets it ran."""
    ratios = defaultdict(list)
    for results in (heat["results"] for heat in heats):
        for name, result in results.items():
            if result["cost"]:
                ratios[name].append(result["cost"] / results[OURS]["cost"])
    return {name: geometric_mean(each) for name, each in ratios.items()}


def _text(x: float, y: float, words: str, kind: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" class="{kind}">{words}</text>'


def _panel(x: int, y: int, title: str, ratios: dict[str, float]) -> Iterator[str]:
    yield _text(x + LABEL, y, title, "title")
    for name in sorted(ratios, key=ratios.__getitem__):
        y += ROW
        width = BAR * ratios[name] / max(ratios.values())
        kind = "ours" if name == OURS else "peer"
        yield _text(x + LABEL - 8, y, NAMES.get(name, name), "name")
        yield f'<rect x="{x + LABEL}" y="{y - 12}" width="{width:.1f}" height="15" class="{kind}"/>'
        yield _text(x + LABEL + width + 6, y, f"{ratios[name]:.1f}")


def draw(heats: list[dict[str, Any]], threads: int) -> str:
    """Return an SVG picture with a panel of bars for each job, two abreast."""
    heats = [heat for heat in heats if heat["threads"] == threads and heat["job"] in JOBS]
    panels = {title: times([h for h in heats if h["job"] == job]) for job, title in JOBS.items()}
    parts, titles, y = [], list(panels), MARGIN + 12
    for pair in (titles[:2], titles[2:]):
        for column, title in enumerate(pair):
            parts += _panel(column * PANEL, y, title, panels[title])
        y += ROW * max(len(panels[title]) for title in pair) + 2 * MARGIN
    caption = (
        "Time as a multiple of forestkit's: shorter is better. Geometric means over "
        f"{len({heat['set'] for heat in heats})} data sets, on {threads} thread"
        + ("s." if threads > 1 else ".")
    )
    width, height = 2 * PANEL, y + MARGIN
    size = f'width="{width}" height="{height}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {width} {height}">',
            f'<style>{STYLE}</style>\n<rect {size} rx="6" class="paper"/>',
            *parts,
            _text(MARGIN, y, caption),
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m asv_benches.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--output", type=Path, default=Path("docs/race.svg"))
    options = parser.parse_args()
    saved = json.loads(options.results.read_text())
    options.output.write_text(draw(saved["heats"], options.threads))
