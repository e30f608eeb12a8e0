"""Every operation of A2A 1.0 through each of its bindings."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..harness import dialects, messages, protobuf
from ..harness.agent import Agent, Reply, card
from ..harness.loads import HEADERS
from ..harness.measure import Case, medians, steady, steady_over_h2
from ..harness.messages import COMPLETED, FRESH, Json, encode
from ..harness.proxies import Gateway
from ..harness.report import Cell, Table
from ..harness.request import Request
from ..harness.rig import Rig

_BINDINGS = ("JSON-RPC", "REST", "gRPC")
_SERVICE = "/lf.a2a.v1.A2AService/"
# Calls about a task all name this one. The caller writes its sealed id in place of _SEALED.
_KNOWN, _SEALED = "0" * len(FRESH), "{task}"
_TASK = messages.TASK.replace(FRESH, _KNOWN)
_HOOKS = f"/tasks/{_SEALED}/pushNotificationConfigs"
_HOOK = {"id": "h", "url": "https://hooks.example.com/done"}


@dataclass(frozen=True)
class _Operation:
    method: str
    # The REST verb and path.
    route: str
    params: Json
    # The gRPC field of each parameter.
    numbers: dict[str, int]
    # One result, or the events of a stream.
    results: list[Json]
    grpc_reply: bytes
    marker: bytes
    # The method and REST path that the agent is called with, if those are others.
    relayed_as: tuple[str, str] | None = None


def run(rig: Rig) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for name in _operations(relay=""):
        with rig.scope() as scoped:
            samples = medians(scoped, {(name, it): _case(scoped, name, it) for it in _BINDINGS})
        rows.append([name, *(sample.cpu_us for sample in samples.values())])
    yield Table("Operations by binding: CPU µs per call", ["Operation", *_BINDINGS], rows)


def _operations(relay: str) -> dict[str, _Operation]:
    """`relay` is the URL that the agent has for the webhook."""
    send, about, task = {"message": messages.message()}, {"id": _SEALED}, messages.task()
    events = [messages.started(), *map(messages.progress, range(1, 9)), messages.progress(9, COMPLETED)]
    hook, extended = {"id": "h", "taskId": _TASK, "url": relay}, card("http://127.0.0.1:1", "1.0")
    one_hook, hook_fields = {"taskId": _SEALED, "id": "h"}, {"id": 2, "taskId": 3, "url": 4}
    # Each of these is an operation's results, its gRPC reply and its marker.
    sent = [{"task": task}], protobuf.send_response(task, "1.0"), b"approved"
    streamed = events, b"".join(map(protobuf.event, events)), b"line 0009"
    found = [task], protobuf.frame(protobuf.task(task)), b"approved"
    hooked = [hook], protobuf.frame(_fields(hook, hook_fields)), b"/done"
    hooks = [{"configs": [hook]}], protobuf.frame(protobuf.field(1, _fields(hook, hook_fields))), b"/done"
    carded = [extended], protobuf.frame(protobuf.card(extended)), b"Invoices"
    nothing: tuple[list[Json], bytes, bytes] = [{}], protobuf.frame(b""), b""
    by_id, by_hook, config = {"id": 2}, {"taskId": 2, "id": 3}, "TaskPushNotificationConfig"
    return {
        "Send": _Operation("SendMessage", "POST /message:send", send, {}, *sent),
        "Stream of 10 events": _Operation("SendStreamingMessage", "POST /message:stream", send, {}, *streamed),
        "Subscribe, 10 events": _Operation("SubscribeToTask", "POST /tasks/{task}:subscribe", about, by_id, *streamed),
        "Get": _Operation("GetTask", "GET /tasks/{task}", about, by_id, *found),
        "Cancel": _Operation("CancelTask", "POST /tasks/{task}:cancel", about, by_id, *found),
        "List of one task": _Operation(
            "ListTasks", "GET /tasks", {}, {}, *found[:2], b"_g1", relayed_as=("GetTask", "/tasks/{task}")
        ),
        "Set a webhook": _Operation(f"Create{config}", f"POST {_HOOKS}", _HOOK | one_hook, hook_fields, *hooked),
        "Get a webhook": _Operation(f"Get{config}", f"GET {_HOOKS}/h", one_hook, by_hook, *hooked),
        "List webhooks": _Operation(f"List{config}s", f"GET {_HOOKS}", {"taskId": _SEALED}, {"taskId": 1}, *hooks),
        "Delete a webhook": _Operation(f"Delete{config}", f"DELETE {_HOOKS}/h", one_hook, by_hook, *nothing),
        "Extended card": _Operation("GetExtendedAgentCard", "GET /extendedAgentCard", {}, {}, *carded),
    }


def _case(rig: Rig, name: str, binding: str) -> Case:
    """A gateway of its own, whose caller has one running task with a webhook."""
    alice = rig.issuer.bearer()
    agent = Agent(rig, {"= /message:send": Reply(_about_task(encode(messages.started())), reads=True, logs=True)})
    entry = {"grpc_url": f"http://127.0.0.1:{agent.grpc_port}", "webhooks": {"allow": ["https://hooks.example.com"]}}
    gateway = Gateway(rig, agent, {"agents": {"invoices": entry}})
    first = {"message": messages.message(), "configuration": {"taskPushNotificationConfig": _HOOK}}
    task = json.loads(Request("/message:send", encode(first), HEADERS | alice, marker=b"").ask(gateway))["task"]["id"]
    gateway.process.wait_for(lambda: agent.bodies.read_text().endswith("\n"), "the agent's log")
    received = json.loads(agent.bodies.read_text().split(" ", 1)[1])

    operation = _operations(received["configuration"]["taskPushNotificationConfig"]["url"])[name]
    at, reply = _reply(operation, binding)
    agent.change(rig, {at: reply if "message" in operation.params else replace(reply, body=_about_task(reply.body))})
    request = _request(operation, binding, task).showing(alice)
    return steady_over_h2(rig, gateway, request) if binding == "gRPC" else steady(rig, gateway, request)


def _about_task(reply: bytes) -> bytes:
    return reply.replace(FRESH.encode(), _KNOWN.encode())


def _request(operation: _Operation, binding: str, task: str) -> Request:
    params: Json = {key: task if value == _SEALED else value for key, value in operation.params.items()}
    common = Request(headers=HEADERS, marker=operation.marker, sealed=False)
    if binding == "JSON-RPC":
        return replace(common, body=encode(messages.call(operation.method, params)))
    if binding == "REST":
        verb, path = operation.route.replace(_SEALED, task).split()
        return replace(common, verb=verb, path=path, body=encode(params) if verb == "POST" else b"")
    if "message" in params:
        body = protobuf.send_request(params["message"], "1.0")
    else:
        body = protobuf.frame(_fields(params, operation.numbers))
    headers = dialects.grpc("1.0").request.headers
    return replace(common, path=_SERVICE + operation.method, absolute=True, body=body, headers=headers)


def _reply(operation: _Operation, binding: str) -> tuple[str, Reply]:
    method, path = operation.relayed_as or (operation.method, operation.route.split()[1])
    if binding == "gRPC":
        return f"= {_SERVICE}{method}", Reply(operation.grpc_reply, "application/grpc", reads=True)
    at = path.replace(_SEALED, _TASK) if binding == "REST" else "/rpc"
    texts = [encode(result if binding == "REST" else messages.result(result)) for result in operation.results]
    if len(texts) == 1:
        return f"= {at}", Reply(texts[0])
    return f"= {at}", Reply(b"".join(b"data: %s\n\n" % text for text in texts), "text/event-stream")


def _fields(values: Json, numbers: dict[str, int]) -> bytes:
    return b"".join(protobuf.field(numbers[key], value) for key, value in values.items())
