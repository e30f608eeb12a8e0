"""Prints an SDK's gRPC service as lines of JSON: `python -m harness.descriptors MODULE`."""

import importlib
import json
import sys
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

SCALARS = {
    FieldDescriptor.TYPE_STRING: "string",
    FieldDescriptor.TYPE_BYTES: "bytes",
    FieldDescriptor.TYPE_BOOL: "bool",
    FieldDescriptor.TYPE_INT32: "int32",
}
# ProtoJSON has forms of its own for these.
WELL_KNOWN = {f"google.protobuf.{name}" for name in ("Struct", "Value", "Timestamp")}


def describe(service: Any) -> dict[str, Any]:
    """Each method's path with its request and reply, then the messages and enums that those reach."""
    found: dict[str, Any] = {}

    def message(descriptor: Any) -> str:
        name: str = descriptor.full_name
        if name not in found and name not in WELL_KNOWN:
            found[name] = [field(each) for each in sorted(descriptor.fields, key=lambda each: each.number)]
            assert len({each.containing_oneof for each in descriptor.fields if rule(each) == "Choice"}) <= 1
        return name

    def field(descriptor: Any) -> list[Any]:
        value = descriptor
        if rule(descriptor) == "Map":
            key, value = descriptor.message_type.fields
            assert key.type == FieldDescriptor.TYPE_STRING
        if value.enum_type:
            kind = value.enum_type.full_name
            found[kind] = [value.enum_type.values_by_number[n].name for n in range(len(value.enum_type.values))]
        else:
            kind = message(value.message_type) if value.message_type else SCALARS[value.type]
        return [descriptor.number, descriptor.json_name, rule(descriptor), kind]

    methods = {
        f"/{service.full_name}/{each.name}": [message(each.input_type), message(each.output_type)]
        for each in service.methods
    }
    return methods | found


def rule(field: Any) -> str:
    if field.is_repeated:
        return "Map" if field.message_type and field.message_type.GetOptions().map_entry else "List"
    if not field.containing_oneof:
        return "One"
    # An `optional` field is alone in a oneof that is named after it.
    return "Optional" if field.containing_oneof.name == f"_{field.name}" else "Choice"


if __name__ == "__main__":
    a2a = importlib.import_module(sys.argv[1]).DESCRIPTOR.services_by_name["A2AService"]
    for entry in describe(a2a).items():
        print(json.dumps(entry, separators=(",", ":")))
