import os
import re
from pathlib import Path

import numpy as np
import pytest
from forestkit import GradientBoostingRegressor, RandomForestRegressor


def test_the_readme_example():
    readme = Path(__file__).parents[1].joinpath("README.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], names)
    assert names["risk"][0] < names["risk"][1]
    assert names["log_hazard_ratio"][0] < names["log_hazard_ratio"][1]
    assert names["survival"].shape == (2, 3)
    assert (names["survival"][0] > names["survival"][1]).all()


@pytest.mark.skipif(not os.environ.get("FORESTKIT_DATA"), reason="FORESTKIT_DATA is not set")
@pytest.mark.parametrize(("name", "least"), [("gbsg", 0.63), ("support2", 0.68)])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(30, criterion="logrank", min_samples_leaf=15, max_features="sqrt"),
        GradientBoostingRegressor(loss="cox", n_estimators=50, max_depth=3),
    ],
)
def test_concordance_on_real_data(model, name, least):
    pd = pytest.importorskip("pandas")
    frame = pd.read_parquet(Path(os.environ["FORESTKIT_DATA"], f"{name}.parquet"))
    time, event = frame.pop("target").to_numpy(), frame.pop("event").to_numpy()
    X, test = pd.get_dummies(frame).astype(float), np.arange(len(frame)) % 3 == 0
    model.set_params(random_state=0, n_jobs=1).fit(X[~test], time[~test], event=event[~test])
    risk = model.predict(X[test])
    earlier = (time[test, None] < time[test]) & (event[test, None] == 1)
    assert (np.sign(risk[:, None] - risk)[earlier].mean() + 1) / 2 > least
