"""What a fitted model has learnt: importances, partial dependence, SHAP values and its trees."""

from forestkit.inspection._dependence import partial_dependence
from forestkit.inspection._export import export_graphviz, export_text, node_table
from forestkit.inspection._importance import impurity_importance, permutation_importance
from forestkit.inspection._shap import Explanation, shap_values

__all__ = [
    "Explanation",
    "export_graphviz",
    "export_text",
    "impurity_importance",
    "node_table",
    "partial_dependence",
    "permutation_importance",
    "shap_values",
]
