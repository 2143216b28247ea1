"""Time of SHAP values, partial dependence and permutation importance."""

from forestkit import inspection

from .estimators import N_CLASSES, _data, _estimator


class Inspect:
    params = (["RandomForest", "GradientBoosting"], list(N_CLASSES), [1, 2])
    param_names = ("family", "task", "threads")
    timeout = 180

    def setup(self, family: str, task: str, threads: int) -> None:
        data = _data(family, task)
        self.model = _estimator(family, task).set_params(n_jobs=threads).fit(data.X, data.y)
        self.X, self.y = data.X_test[:2000], data.y_test[:2000]

    def time_shap_values(self, *_: object) -> None:
        inspection.shap_values(self.model, self.X[:256])

    def time_dependence(self, *_: object) -> None:
        inspection.partial_dependence(self.model, self.X, 0, kind="both")

    def time_dependence_on_two(self, *_: object) -> None:
        inspection.partial_dependence(self.model, self.X, [0, 1], grid_resolution=20)

    def time_permutation_importance(self, *_: object) -> None:
        inspection.permutation_importance(self.model, self.X, self.y, random_state=0)
