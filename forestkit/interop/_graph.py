"""Writes an ONNX graph."""

from typing import Any

import numpy as np

from forestkit.interop._exported import need

_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_ML_OPERATORS = {"LabelEncoder", "TreeEnsemble"}
_IR_VERSION = 10
ROWS = "N"


class Graph:
    """Values go by name. Any other argument of an operator becomes a constant."""

    def __init__(self) -> None:
        self._onnx = need("onnx")
        self._names: set[str] = set()
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def input(self, name: str, dtype: Any, *shape: int | None) -> str:
        name = self._unique(name)
        self._inputs.append(self._describe(name, dtype, shape))
        return name

    def output(self, name: str, value: str, dtype: Any, *shape: int) -> None:
        """One column comes without an axis of its own, as it does from `predict`."""
        if shape == (1,) and name != "probabilities":
            value, shape = self.add("Squeeze", value, [1]), ()
        name = self._unique(name)
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._describe(name, dtype, shape))

    def add(self, operator: str, *arguments: Any, n_results: int = 1, **attributes: Any) -> str:
        """Return the operator's first result."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        results = [self._unique(f"{operator}_{len(self._nodes)}") for _ in range(n_results)]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = self._onnx.numpy_helper.from_array(value)
        domain = _ML if operator in _ML_OPERATORS else ""
        node = self._onnx.helper.make_node(operator, inputs, results, domain=domain, **attributes)
        self._nodes.append(node)
        return results[0]

    def cast(self, value: str, dtype: Any) -> str:
        return self.add("Cast", value, to=self._type(dtype))

    def model(self, name: str) -> Any:
        helper = self._onnx.helper
        return helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="forestkit",
        )

    def _constant(self, value: Any) -> str:
        name = self._unique(f"constant_{len(self._constants)}")
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def _unique(self, name: str) -> str:
        while not name or name in self._names:
            name += "_"
        self._names.add(name)
        return name

    def _type(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def _describe(self, name: str, dtype: Any, shape: tuple[int | None, ...]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self._type(dtype), [ROWS, *shape])
