import re
from pathlib import Path


def test_the_example_beats_chance(capsys):
    page = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, {})
    forest, booster = map(float, capsys.readouterr().out.split())
    assert min(forest, booster) > 0.3  # chance is 0.05
