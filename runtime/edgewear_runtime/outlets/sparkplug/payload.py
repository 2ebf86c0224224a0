"""Sparkplug B payloads: the part of the protobuf schema that we use, and estimates as metrics."""

from enum import IntEnum
from functools import cache
from typing import Any, get_args

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from edgewear.estimator.estimate import Estimate
from edgewear_runtime.errors import Refusal

# Field numbers are the specification's. Built at import, so no generated code ties us to a protobuf release.
SCHEMA = {
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, "repeated Metric"), "seq": (3, "uint64")},
    "Metric": {
        "name": (1, "string"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "int_value": (10, "uint32"),
        "long_value": (11, "uint64"),
        "float_value": (12, "float"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
    },
    "PropertySet": {"keys": (1, "repeated string"), "values": (2, "repeated PropertyValue")},
    "PropertyValue": {"type": (1, "uint32"), "int_value": (3, "uint32"), "string_value": (8, "string")},
}


def _payload_class() -> Any:
    file, Field = descriptor_pb2.FileDescriptorProto(name="sparkplug_b"), descriptor_pb2.FieldDescriptorProto
    for message_name, fields in SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            label, _, kind = declared.rpartition(" ")
            field = message.field.add(name=name, number=number)
            field.label = Field.LABEL_REPEATED if label else Field.LABEL_OPTIONAL
            if kind in SCHEMA:
                field.type, field.type_name = Field.TYPE_MESSAGE, kind
            else:
                field.type = getattr(Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _payload_class()


class DataType(IntEnum):
    INT32 = 3
    INT64 = 4
    DOUBLE = 10
    BOOLEAN = 11
    STRING = 12


DATATYPES = {bool: DataType.BOOLEAN, int: DataType.INT64, float: DataType.DOUBLE, str: DataType.STRING}
SLOTS = {bool: "boolean_value", int: "long_value", float: "double_value", str: "string_value"}

# Sparkplug has these three codes and no "uncertain". A degraded number must not pass for a good one.
QUALITY_CODES = {"good": 192, "degraded": 500, "bad": 0}
# What is inferred, and so what an estimate's quality is about. The other fields are plain facts.
INFERRED = (
    "wear_",
    "life_used",
    "passes_left",
    "parts_left",
    "cutting_left",
    "state",
    "load_rise",
    "measure_now",
)
UNITS = {"_um": "µm", "passes_": "passes", "parts": "parts", "cutting_": "s"}

# Each field of an estimate but those that name its device and folder: attribute, JSON name, type.
FIELDS = [
    (field.name, field.encode_name, kind if kind in SLOTS else str)
    for field in msgspec.structs.fields(Estimate)
    for kind in get_args(field.type)[:1] or [field.type]
    if field.name not in ("machine", "tool")
]


def add_metric(payload: Any, name: str, kind: type, value: Any, timestamp: int) -> None:
    metric = payload.metrics.add(name=name, datatype=DATATYPES[kind], timestamp=timestamp)
    _set_value(metric, kind, value)


def add_estimate(payload: Any, estimate: Estimate, timestamp: int, historical: bool = False) -> None:
    """One metric a field, named `<tool>/<field>`."""
    first = len(payload.metrics)
    payload.MergeFromString(_blank_metrics(estimate.quality, historical))
    for metric, (attribute, name, kind) in zip(payload.metrics[first:], FIELDS, strict=True):
        value = getattr(estimate, attribute)
        metric.name, metric.timestamp = f"{estimate.tool}/{name}", timestamp
        _set_value(metric, kind, ",".join(value) if isinstance(value, tuple) else value)


def _set_value(metric: Any, kind: type, value: Any) -> None:
    if value is None:
        metric.is_null = True
    else:
        setattr(metric, SLOTS[kind], value % 2**64 if kind is int else value)  # two's complement


@cache
def _blank_metrics(quality: str, historical: bool) -> bytes:
    """What all estimates of one quality share. Parsing it is several times quicker than building it."""
    payload = Payload()
    for _, name, kind in FIELDS:
        metric = payload.metrics.add(datatype=DATATYPES[kind], is_historical=historical or None)
        code = QUALITY_CODES[quality if name.startswith(INFERRED) else "good"]
        metric.properties.keys.append("Quality")
        metric.properties.values.add(type=DataType.INT32, int_value=code)
        for unit in (unit for part, unit in UNITS.items() if part in name):
            metric.properties.keys.append("engUnit")
            metric.properties.values.add(type=DataType.STRING, string_value=unit)
    return payload.SerializeToString()


def read_writes(data: bytes) -> tuple[int, list[tuple[str, Any]]]:
    """A command's timestamp (0 without one), and the names and values that it writes."""
    try:
        payload = Payload.FromString(data)
        return payload.timestamp, [(str(metric.name), _value(metric)) for metric in payload.metrics]
    except (DecodeError, UnicodeError) as error:
        raise Refusal("malformed_command", "the command is not a Sparkplug B payload") from error


def _value(metric: Any) -> Any:
    """Commands need not give a datatype, so the field that is set decides."""
    values = [(field.name, value) for field, value in metric.ListFields() if field.name.endswith("_value")]
    if metric.is_null or len(values) != 1:
        return None
    slot, value = values[0]
    if 1 <= metric.datatype <= DataType.INT64 and slot in ("int_value", "long_value"):
        bits = 4 << metric.datatype  # Int8 to Int64 are sent unsigned: mask, then apply the sign
        return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)
    return value
