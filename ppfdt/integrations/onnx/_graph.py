"""Write an ONNX graph as nested calls."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

BOOL, DOUBLE, FLOAT = TensorProto.BOOL, TensorProto.DOUBLE, TensorProto.FLOAT
INT64, STRING = TensorProto.INT64, TensorProto.STRING
MAX_BYTES = 2**31 - 2**24  # a protocol buffer's limit, less room for the nodes


class Graph:
    """A builder of an ONNX graph, which is named `g` wherever it is used.

    ``g("Add", x, 1.0)`` adds a node and gives the name of its output. So a str operand stands for
    a tensor in the graph, and any other becomes a constant.
    """

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())
        self._bytes = 0

    def __call__(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [
            operand if isinstance(operand, str) else self.constant(operand) for operand in operands
        ]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self._bytes += array.nbytes
        if self._bytes > MAX_BYTES:
            raise ValueError("This model needs more than the 2 GiB that an ONNX file can hold.")
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def sum(self, value: str, axis: int) -> str:
        return self("ReduceSum", value, [axis], keepdims=0)

    def clip(self, value: str, low: Any, high: Any) -> str:
        """Clip to a range. Runtimes differ on what this makes of NaN."""
        return self("Min", self("Max", value, low), high)

    def fold(self, steps: Any, start: str, dtype: int, body: Callable[[str, str], Any]) -> str:
        """Loop up to `steps` times. `body(step, value)` gives (whether to go on, new value)."""
        step, goes_on, value = itertools.islice(self._names, 3)
        inputs = [scalar(step, INT64), scalar(goes_on, BOOL), tensor(value, dtype)]
        graph = self._subgraph(inputs, dtype, lambda: body(step, value))
        return self("Loop", steps, True, start, body=graph)

    def stack(self, steps: Any, dtype: int, body: Callable[[str], str]) -> str:
        """Stack `body(step)`, which has one shape at every step."""
        step, goes_on = itertools.islice(self._names, 2)
        inputs = [scalar(step, INT64), scalar(goes_on, BOOL)]
        graph = self._subgraph(inputs, dtype, lambda: (goes_on, body(step)))
        return self("Loop", steps, True, body=graph)

    def _subgraph(
        self, inputs: list[ValueInfoProto], dtype: int, build: Callable[[], Sequence[Any]]
    ) -> Any:
        """Give a loop's body, made of the nodes that `build` adds."""
        outer = self.nodes
        self.nodes = []
        goes_on, result = (self("Identity", value) for value in build())
        inner = self.nodes
        self.nodes = outer
        outputs = [scalar(goes_on, BOOL), tensor(result, dtype)]
        return helper.make_graph(inner, next(self._names), inputs, outputs)


def scalar(name: str, dtype: int) -> ValueInfoProto:
    return tensor(name, dtype, [])


def tensor(name: str, dtype: int, shape: list[Any] | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, dtype, shape)
