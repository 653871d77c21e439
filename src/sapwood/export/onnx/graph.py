"""A builder of ONNX graphs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 20, ML_DOMAIN: 4}
IR_VERSION = 9
MAX_TENSOR_BYTES = 2**31 - 2**24  # in total; a protobuf message is limited to 2 GiB


def _import_onnx() -> ModuleType:
    try:
        import onnx
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            'Exporting to ONNX needs the onnx package: pip install "sapwood[onnx]"'
        ) from None
    return onnx


class GraphBuilder:
    """Collects operators and constants. Tensors are referred to by name."""

    def __init__(self, name_prefix: str) -> None:
        self._onnx = _import_onnx()
        self._names = (f"{name_prefix}{number}" for number in count())
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._tensor_bytes = 0

    def generate_name(self) -> str:
        """Return an unused tensor name."""
        return next(self._names)

    def _create_tensor(self, values: ArrayLike, name: str | None = None) -> TensorProto:
        array = np.asarray(values)
        self._tensor_bytes += array.nbytes
        if self._tensor_bytes > MAX_TENSOR_BYTES:
            raise ValueError("This model's tensors exceed the 2 GiB limit of an ONNX file.")
        return self._onnx.numpy_helper.from_array(array, name)

    def add_constant(self, values: ArrayLike) -> str:
        """Add a constant, and return its name."""
        name = self.generate_name()
        self._constants.append(self._create_tensor(values, name))
        return name

    def add_op(self, op_type: str, *inputs: ArrayLike, output: str = "", **attributes: Any) -> str:
        """Add an operator, and return its output's name. Non-string `inputs` become constants."""
        names = [value if isinstance(value, str) else self.add_constant(value) for value in inputs]
        output = output or self.generate_name()
        self._nodes.append(self._onnx.helper.make_node(op_type, names, [output], **attributes))
        return output

    def add_cast(self, tensor: str, dtype: DTypeLike) -> str:
        """Convert `tensor` to `dtype`."""
        return self.add_op("Cast", tensor, to=self._get_element_type(dtype))

    def add_lookup(self, tensor: str, keys: np.ndarray, values: np.ndarray, default: int) -> str:
        """Map `tensor` through a hash table from `keys` to the integers `values`."""
        return self.add_op(
            "LabelEncoder",
            tensor,
            domain=ML_DOMAIN,
            keys_tensor=self._create_tensor(keys),
            values_tensor=self._create_tensor(values.astype(np.int64)),
            default_tensor=self._create_tensor(np.array([default], np.int64)),
        )

    def _get_element_type(self, dtype: DTypeLike) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def describe_tensor(
        self, name: str, dtype: DTypeLike, shape: Sequence[int | str]
    ) -> ValueInfoProto:
        """Return the declaration of a graph's input or output."""
        return self._onnx.helper.make_tensor_value_info(name, self._get_element_type(dtype), shape)

    @contextmanager
    def open_subgraph(self) -> Iterator[None]:
        """Collect operators separately, for `build_subgraph`. Constants stay in the main graph."""
        outer_nodes = self._nodes
        self._nodes = []
        yield
        self._nodes = outer_nodes

    def build_subgraph(
        self, name: str, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> GraphProto:
        """Return the operators that were added within `open_subgraph`."""
        return self._onnx.helper.make_graph(self._nodes, name, inputs, outputs)

    def build_model(
        self, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]
    ) -> ModelProto:
        """Return the main graph as a model."""
        helper = self._onnx.helper
        return helper.make_model(
            helper.make_graph(self._nodes, "sapwood", inputs, outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="sapwood",
        )
