"""Models that come in from other libraries, and go out to them."""

from forestkit.interop._from_model import from_model
from forestkit.interop._to_onnx import to_onnx
from forestkit.interop._to_sklearn import to_sklearn
from forestkit.interop._to_treelite import to_treelite

__all__ = ["from_model", "to_onnx", "to_sklearn", "to_treelite"]
