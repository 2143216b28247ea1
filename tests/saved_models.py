"""A small model of each kind. Run as a script, it adds those of today's format to `saved/`."""

import datetime
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import forestkit as fk
from forestkit.storage._state import VERSION
from forestkit.vision import Detector

FOLDER = Path(__file__).with_name("saved")


def table():
    """From whole numbers alone, so that it is the same wherever and whenever it is made."""
    i = np.arange(240)
    X = pd.DataFrame(
        {
            "x[0]<1": np.where(i % 11 == 0, np.nan, i * 37 % 101 / 8),
            'a, "b": c': np.array([-np.inf, 0, 1, np.inf])[i % 4],
            "größe": pd.Categorical(np.array(["S", "M", "L", "XL", None])[i * 7 % 5]),
            "two\nlines": [f"id {k}" for k in i % 60],
            "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(k)) for k in i % 9],
        }
    )
    return X, i * 37 % 101 / 20 + i % 4 + i * 7 % 5 % 2 * 3 + i % 60 % 3


def photo():
    """Bright squares on a pattern, and their boxes."""
    i, j = np.indices((64, 96))
    image = ((i * i * 7 + j * j * 13 + i * j * 29) % 83).astype(np.uint8)
    boxes = [(x, y, 8, 8) for x in range(4, 90, 18) for y in range(4, 60, 20)]
    for x, y, *_ in boxes:
        image[y + 2 : y + 6, x + 2 : x + 6] += 150
    return image, boxes


def fitted():
    (X, y), (image, boxes) = table(), photo()
    labels, few = np.array(["low", "mid", "high"])[(y > 5) + 1 * (y > 8)], {"max_depth": 3}
    forest, booster = few | {"n_estimators": 2}, few | {"n_estimators": 3}
    members = [("tree", fk.DecisionTreeRegressor(**few))]
    cases = [
        (fk.DecisionTreeClassifier(**few), np.c_[labels, labels[::-1]], {}),
        (fk.DecisionTreeRegressor(criterion="absolute_error", **few), y, {}),
        (fk.RandomForestClassifier(class_weight={"low": 2.0}, **forest), labels, {}),
        (fk.RandomForestRegressor(keep_targets=True, **forest), y, {"sample_weight": y + 1}),
        (fk.ExtraTreesClassifier(**forest), y > 5, {}),
        (fk.ExtraTreesRegressor(**forest), np.c_[y, -y], {}),
        (fk.GradientBoostingClassifier(**booster), labels, {}),
        (fk.GradientBoostingRegressor(fk.losses.Quantile([0.1, 0.9]), **booster), y, {}),
        (fk.GradientBoostingRanker(**booster), y // 3, {"group": np.arange(240) // 20}),
        (fk.AdaBoostClassifier(**booster), labels, {}),
        (fk.CascadeClassifier(n_stages=2, n_estimators=3), y > 8, {}),
        (fk.StackingRegressor(members, cv=2), y, {}),
        (fk.StackingClassifier([("tree", fk.DecisionTreeClassifier(**few))], cv=2), labels, {}),
    ]
    models = [model.fit(X, target, **more) for model, target, more in cases]
    detector = Detector(8, n_stages=1, n_negatives=60, max_features=50, jitter=2, random_state=0)
    return {type(model).__name__: model for model in [*models, detector.fit([image], [boxes])]}


def outputs(model):
    if isinstance(model, Detector):
        return np.column_stack(model.detect(photo()[0], min_neighbors=0))
    X = table()[0][::6]
    if getattr(model, "keep_targets", False):
        return model.predict_quantiles(X, [0.2, 0.7])
    name = next(n for n in ("decision_function", "predict_proba", "predict") if hasattr(model, n))
    result = getattr(model, name)(X)
    return np.hstack(result) if isinstance(result, list) else result


if __name__ == "__main__":
    folder, models = FOLDER / f"version-{VERSION}", fitted()
    folder.mkdir(parents=True)
    for name, model in models.items():
        fk.save(model, folder / f"{name}.forestkit")
    np.savez_compressed(folder / "outputs.npz", **{n: outputs(m) for n, m in models.items()})
    # A stack's pickle holds scikit-learn's objects, which last no longer than scikit-learn says.
    own = {name: model for name, model in models.items() if "Stacking" not in name}
    (folder / "models.pickle").write_bytes(pickle.dumps(own))
