"""Redraws the manual's pictures of the tour. An argument names the file for `housing.py`."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

HERE = Path(__file__).resolve().parent

plt.switch_backend("agg")
plt.show = lambda: None
for script in sorted(set(HERE.glob("*.py")) - {HERE / "draw.py"}):
    drawn = io.BytesIO()
    runpy.run_path(str(script), run_name="__main__")["figure"].savefig(drawn, dpi=80)
    # A palette makes the files a third of the size.
    picture = Image.open(drawn).convert("RGB").quantize(255, Image.Quantize.FASTOCTREE)
    picture.save(HERE.parents[1] / "docs" / "tour" / f"{script.stem}.png", optimize=True)
