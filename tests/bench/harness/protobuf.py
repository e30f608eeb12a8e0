"""The benchmark's calls and replies as gRPC messages."""

import struct
from datetime import datetime
from typing import Any

from .messages import COMPLETED, WORKING, Json

_ROLE_USER = 1
_STATES = {WORKING: 2, COMPLETED: 3}


def send_request(message: Json, version: str) -> bytes:
    return frame(field(2 if version == "1.0" else 1, _message(message, version)))


def send_response(value: Json, version: str) -> bytes:
    return frame(field(1, task(value, version)))


def task(value: Json, version: str = "1.0") -> bytes:
    fields = [
        field(1, value["id"]),
        field(2, value["contextId"]),
        field(3, _status(value["status"])),
        *(field(4, _artifact(artifact, version)) for artifact in value.get("artifacts", [])),
        *(field(5, _message(message, version)) for message in value.get("history", [])),
    ]
    return b"".join(fields)


def event(value: Json) -> bytes:
    """A task or a status update, in a 1.0 stream."""
    if "task" in value:
        return send_response(value["task"], "1.0")
    update = value["statusUpdate"]
    return frame(
        field(3, field(1, update["taskId"]) + field(2, update["contextId"]) + field(3, _status(update["status"])))
    )


def card(value: Json) -> bytes:
    skills = (field(1, it["id"]) + field(2, it["name"]) + field(3, it["description"]) for it in value["skills"])
    interfaces = (
        field(1, it["url"]) + field(2, it["protocolBinding"]) + field(4, it["protocolVersion"])
        for it in value["supportedInterfaces"]
    )
    texts = (field(at, value[key]) for at, key in ((1, "name"), (2, "description"), (5, "version")))
    return b"".join([*texts, *(field(3, it) for it in interfaces), *(field(12, it) for it in skills)])


def _status(status: Json) -> bytes:
    fields = [_number(1, _STATES[status["state"]])]
    if "message" in status:
        fields.append(field(2, _message(status["message"], "1.0")))
    if "timestamp" in status:
        fields.append(field(3, _number(1, int(datetime.fromisoformat(status["timestamp"]).timestamp()))))
    return b"".join(fields)


def _message(message: Json, version: str) -> bytes:
    ids = [field(at, message[key]) for at, key in enumerate(("messageId", "contextId", "taskId"), 1) if key in message]
    return b"".join([*ids, _number(4, _ROLE_USER), *(field(5, _part(part, version)) for part in message["parts"])])


def _artifact(artifact: Json, version: str) -> bytes:
    name_at, parts_at = (2, 4) if version == "1.0" else (3, 5)
    parts = (field(parts_at, _part(part, version)) for part in artifact["parts"])
    return b"".join([field(1, artifact["artifactId"]), field(name_at, artifact["name"]), *parts])


def _part(part: Json, version: str) -> bytes:
    if "text" in part:
        return field(1, part["text"])
    return field(4, _value(part["data"])) if version == "1.0" else field(3, field(1, _struct(part["data"])))


def _value(value: Any) -> bytes:
    """A `google.protobuf.Value`."""
    match value:
        case bool():
            return _number(4, value)
        case int() | float():
            return _varint(2 << 3 | 1) + struct.pack("<d", value)
        case str():
            return field(3, value)
        case dict():
            return field(5, _struct(value))
    return field(6, b"".join(field(1, _value(item)) for item in value))


def _struct(members: Json) -> bytes:
    return b"".join(field(1, field(1, key) + field(2, _value(value))) for key, value in members.items())


def frame(message: bytes) -> bytes:
    return b"\0" + len(message).to_bytes(4) + message


def field(number: int, content: str | bytes) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def _number(number: int, value: int) -> bytes:
    return _varint(number << 3) + _varint(value)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
