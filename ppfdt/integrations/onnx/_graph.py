"""Write an ONNX graph as nested calls."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

BOOL, DOUBLE, FLOAT = TensorProto.BOOL, TensorProto.DOUBLE, TensorProto.FLOAT
INT64, STRING = TensorProto.INT64, TensorProto.STRING
MOST_BYTES = 2**31 - 2**24  # a protocol buffer's limit, less room for the nodes


class Graph:
    """Collects nodes and constants. A value is its name, and any other operand is a constant."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._names = (f"v{number}" for number in itertools.count())
        self._bytes = 0

    def __call__(self, operator: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [each if isinstance(each, str) else self.constant(each) for each in operands]
        output = output or next(self._names)
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        array = np.asarray(value)
        self._bytes += array.nbytes
        if self._bytes > MOST_BYTES:
            raise ValueError("This model needs more than the 2 GiB that an ONNX file can hold.")
        self.constants.append(numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def total(self, value: str, axis: int) -> str:
        return self("ReduceSum", value, [axis], keepdims=0)

    def clip(self, value: str, low: Any, high: Any) -> str:
        """Runtimes differ on what this makes of NaN."""
        return self("Min", self("Max", value, low), high)

    def fold(self, steps: Any, start: str, kind: int, body: Callable[[str, str], Any]) -> str:
        """Replace a value by `body(step, value)`, which also says whether to go on."""
        step, going, value = itertools.islice(self._names, 3)
        inputs = [scalar(step, INT64), scalar(going, BOOL), tensor(value, kind)]
        graph = self._subgraph(inputs, kind, lambda: body(step, value))
        return self("Loop", steps, True, start, body=graph)

    def stack(self, steps: Any, kind: int, body: Callable[[str], str]) -> str:
        """Stack `body(step)`, which has one shape at every step."""
        step, going = itertools.islice(self._names, 2)
        inputs = [scalar(step, INT64), scalar(going, BOOL)]
        graph = self._subgraph(inputs, kind, lambda: (going, body(step)))
        return self("Loop", steps, True, body=graph)

    def _subgraph(
        self, inputs: list[ValueInfoProto], kind: int, build: Callable[[], Sequence[Any]]
    ) -> Any:
        outer, self.nodes = self.nodes, []
        going, result = (self("Identity", value) for value in build())
        inner, self.nodes = self.nodes, outer
        outputs = [scalar(going, BOOL), tensor(result, kind)]
        return helper.make_graph(inner, next(self._names), inputs, outputs)


def scalar(name: str, kind: int) -> ValueInfoProto:
    return tensor(name, kind, [])


def tensor(name: str, kind: int, shape: list[Any] | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)
