"""The small call in each version and binding."""

import json
from dataclasses import replace

from . import messages, protobuf
from .agent import Reply
from .loads import HEADERS, Load
from .messages import FRESH, Json, encode
from .request import Request

_OLDER_HEADERS = {"Content-Type": "application/json"}


def rest() -> Load:
    request = Request("/message:send", encode({"message": messages.message()}), HEADERS)
    return Load(request, Reply(encode({"task": messages.task()})), "= /message:send")


def grpc(version: str) -> Load:
    path = f"/{'lf.a2a.v1' if version == '1.0' else 'a2a.v1'}.A2AService/SendMessage"
    headers = {"Content-Type": "application/grpc", "TE": "trailers", "A2A-Version": version}
    request = Request(path, protobuf.send_request(messages.message(), version), headers, absolute=True)
    reply = Reply(protobuf.send_response(messages.task(), version), "application/grpc", reads=True)
    return Load(request, reply, f"= {path}", version)


def rest_0_3() -> Load:
    def parts(holder: Json) -> list[Json]:
        return [{"data": part} if "data" in part else part for part in holder["parts"]]

    def message(current: Json) -> Json:
        return {key: value for key, value in current.items() if key != "parts"} | {"content": parts(current)}

    task = messages.task()
    task["artifacts"] = [artifact | {"parts": parts(artifact)} for artifact in task["artifacts"]]
    task["history"] = [message(said) for said in task["history"]]
    request = Request("/v1/message:send", encode({"message": message(messages.message())}), _OLDER_HEADERS)
    return Load(request, Reply(encode({"task": task})), "= /v1/message:send", "0.3")


def in_0_3(load: Load) -> Load:
    """A send or a stream in JSON-RPC 1.0, as it is in JSON-RPC 0.3."""
    streams = load.reply.content_type == "text/event-stream"
    message = _message_0_3(json.loads(load.request.body)["params"]["message"])
    body = encode(messages.call("message/stream" if streams else "message/send", {"message": message}))
    answers = load.reply.body.split(b"data: ")[1:] if streams else [load.reply.body]
    items = [_item_0_3(json.loads(answer)["result"]) for answer in answers]
    reply = replace(load.reply, body=messages.events(*items) if streams else encode(messages.result(items[0])))
    return Load(replace(load.request, body=body, headers=_OLDER_HEADERS), reply, version="0.3")


def _message_0_3(current: Json) -> Json:
    role = current["role"].removeprefix("ROLE_").lower()
    return current | {"kind": "message", "role": role, "parts": _tagged(current, "kind")}


def _item_0_3(result: Json) -> Json:
    item: Json = result.get("task") or result["statusUpdate"]
    status = item["status"]
    status["state"] = status["state"].removeprefix("TASK_STATE_").lower()
    if "message" in status:
        status["message"] = _message_0_3(status["message"])
    for artifact in item.get("artifacts", []):
        artifact["parts"] = _tagged(artifact, "kind")
    if "history" in item:
        item["history"] = [_message_0_3(said) for said in item["history"]]
    if "task" in result:
        return item | {"kind": "task"}
    return item | {"kind": "status-update", "final": status["state"] == "completed"}


def json_rpc_0_1() -> Load:
    """Here the caller names each task, and the agent repeats the name that it was given."""
    message = {"role": "user", "parts": _tagged(messages.message(), "type")}
    task = {
        "id": FRESH,
        "status": messages.task()["status"] | {"state": "completed"},
        "artifacts": [{"name": "verdict", "index": 0, "parts": _tagged(messages.verdict(), "type")}],
        "history": [message],
    }
    request = Request(
        "", encode(messages.call("tasks/send", {"id": FRESH, "message": message})), _OLDER_HEADERS, sealed=False
    )
    return Load(request, Reply(encode(messages.result(task)), ids="written_id", reads=True), version="0.1")


def _tagged(holder: Json, tag: str) -> list[Json]:
    return [{tag: next(iter(part)), **part} for part in holder["parts"]]
