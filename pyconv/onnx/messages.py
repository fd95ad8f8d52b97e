"""The part of ONNX's schema that pyconv reads, declared to the protobuf library.

Text is declared as bytes, since real files hold names in any encoding. Packed floats are declared
as bytes too, which is their form on the wire, so that numpy can view them with no parsing. So are
a node's attributes: most repeat, and protobuf in a browser is pure Python, so each is parsed once.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from pyconv.errors import ModelError

# For each message, its fields as "number name type"; a star marks a repeated field.
SCHEMA = {
    "Model": "2 producer bytes, 4 domain bytes, 5 version int64, 6 description bytes, "
    "7 graph Graph, 8 opsets Opset*, 14 metadata Entry*, 25 functions Function*",
    "Opset": "1 domain bytes, 2 version int64",
    "Entry": "1 key bytes, 2 value bytes",
    "Graph": "1 nodes Node*, 2 name bytes, 5 initializers Tensor*, 10 description bytes, "
    "11 inputs Port*, 12 outputs Port*, 15 sparse_initializers bytes*",
    "Function": "1 name bytes, 4 inputs bytes*, 5 outputs bytes*, 7 nodes Node*, "
    "9 opsets Opset*, 10 domain bytes, 11 defaults Attribute*, 13 overload bytes",
    "Node": "1 inputs bytes*, 2 outputs bytes*, 3 name bytes, 4 operator bytes, "
    "5 attributes bytes*, 7 domain bytes, 8 overload bytes",
    "Attribute": "1 name bytes, 2 real float, 3 integer int64, 4 text bytes, 5 tensor Tensor, "
    "6 graph Graph, 7 reals float*, 8 integers int64*, 9 texts bytes*, 20 kind int32, "
    "21 reference bytes",
    "Port": "1 name bytes, 2 type Type",
    "Type": "1 tensor TensorType, 4 sequence SequenceType, 5 map bytes, 8 sparse bytes, "
    "9 optional bytes",
    "SequenceType": "1 element Type",
    "TensorType": "1 element int32, 2 shape Shape",
    "Shape": "1 sizes Size*",
    "Size": "1 fixed int64, 2 name bytes",
    "Tensor": "1 shape int64*, 2 element int32, 4 float32 bytes*, 5 int32 int32*, 7 int64 int64*, "
    "8 name bytes, 9 raw bytes, 10 float64 bytes*, 11 uint64 uint64*, 13 external Entry*, "
    "14 location int32",
    "UnpackedTensor": "4 float32 float*, 10 float64 double*",
}


@cache
def _pool() -> Any:
    field_class = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pyconv.proto", package="pyconv")
    for message_name, fields in SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for number, name, kind in map(str.split, fields.split(",")):
            label = field_class.LABEL_REPEATED if "*" in kind else field_class.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            kind = kind.rstrip("*")
            if kind in SCHEMA:
                field.type, field.type_name = field_class.TYPE_MESSAGE, f".pyconv.{kind}"
            else:
                field.type = getattr(field_class, f"TYPE_{kind.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return pool


@cache
def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"pyconv.{name}"))


def parse(name: str, data: bytes) -> Any:
    """Decode one of the messages in `SCHEMA`."""
    try:
        return _message_class(name).FromString(data)
    except (DecodeError, RecursionError) as error:
        raise ModelError(f"it is truncated, damaged or not an ONNX file ({error})") from None


def text(data: bytes) -> str:
    """A text field, in which bytes that are not UTF-8 stay distinct."""
    return data.decode(errors="backslashreplace")


def entries(messages: Any) -> dict[str, str]:
    """A list of keys and values, as a dictionary."""
    return {text(entry.key): text(entry.value) for entry in messages}
