"""An estimator's pickled state, with the model format in place of Sapwood's internal classes.

Internal classes can then move or change without breaking stored pickles.
"""

import io
from typing import Any

from sapwood.serialization.arrays import ArrayStore
from sapwood.serialization.container import read_container, write_container
from sapwood.serialization.models import decode_model, encode_model
from sapwood.serialization.values import ValueCodec, is_record

PACKED_KEY = "_packed_model"


def pack_state(state: dict[str, Any]) -> dict[str, Any]:
    """Return `state` with `model_` and any record attributes replaced by one bytes object."""
    if "model_" not in state:
        return state
    codec = ValueCodec(ArrayStore())
    records = {name: value for name, value in state.items() if is_record(value)}
    header = {
        "attributes": codec.encode_mapping(records),
        "model": encode_model(state["model_"], codec),
    }
    buffer = io.BytesIO()
    write_container(buffer, header, codec.arrays)
    packed_names = {"model_", *records}
    other_state = {name: value for name, value in state.items() if name not in packed_names}
    return other_state | {PACKED_KEY: buffer.getvalue()}


def unpack_state(state: dict[str, Any]) -> dict[str, Any]:
    """Reverse `pack_state`."""
    if PACKED_KEY not in state:
        return state
    unpacked = dict(state)
    header, arrays = read_container(io.BytesIO(unpacked.pop(PACKED_KEY)), "The pickled model")
    codec = ValueCodec(arrays)
    unpacked["model_"] = decode_model(header["model"], codec)
    return unpacked | codec.decode_mapping(header["attributes"])
