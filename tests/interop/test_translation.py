"""The gateway translates as the compatibility layer of the official Python SDK does.

Each sample is written in A2A 1.0, and the SDK makes its forms in 0.3. A scripted agent answers in one form. What
the gateway makes of it must be, in the SDK's own types, what the SDK made.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from a2a.compat.v0_3 import a2a_v0_3_pb2 as old_pb2
from a2a.compat.v0_3 import conversions, types
from a2a.compat.v0_3.proto_utils import FromProto, ToProto
from a2a.types import a2a_pb2
from google.protobuf.json_format import MessageToDict, ParseDict

from harness.servers import Gateway, open_policy

IDS = {"taskId": "t", "contextId": "c"}
INLINE_FILE = {"raw": "iVBORw0K+/8=", "mediaType": "image/png", "filename": "a.png"}
PARTS = {
    "text": {"text": 'Grüße, "世界"\n'},
    "empty text": {"text": ""},
    "typed text": {"text": "a,b", "mediaType": "text/csv", "metadata": {"kind": "file"}},
    "object": {"data": {"kind": "text", "role": "ROLE_USER", "parts": [{"raw": 1.5}], "none": None}},
    "list": {"data": [1, "two"], "metadata": {"source": "test"}},
    "string": {"data": "text"},
    "false": {"data": False},
    "null": {"data": None},
    "link": {"url": "https://files.example/a.pdf", "mediaType": "application/pdf"},
    "inline file": INLINE_FILE,
    "URL-safe file": {"raw": "-_8"},
}
STATES = ["SUBMITTED", "WORKING", "COMPLETED", "FAILED", "CANCELED", "INPUT_REQUIRED", "REJECTED", "AUTH_REQUIRED"]
CONFIGURATIONS = [
    {"acceptedOutputModes": ["text/plain"]},
    {"acceptedOutputModes": ["text/plain"], "returnImmediately": True, "historyLength": 3},
]


def message(role, *parts):
    extras = {"metadata": {"taskId": "x"}, "extensions": ["urn:example"]}
    return {"messageId": "m", "role": role, "parts": list(parts), **extras}


def artifact(*parts):
    return {"artifactId": "a", "name": "n", "description": "d", "parts": list(parts), "metadata": {"page": 1}}


def status(state, *parts):
    said = {"message": message("ROLE_AGENT", *parts)} if parts else {}
    return {"state": f"TASK_STATE_{state}", "timestamp": "2026-01-02T03:04:05.678Z", **said}


def task(state="COMPLETED", part=PARTS["text"]):
    content = {"artifacts": [artifact(part)], "history": [message("ROLE_USER", part) | IDS], "metadata": {"a": [1]}}
    return ParseDict({"id": "t", "contextId": "c", "status": status(state, part), **content}, a2a_pb2.Task())


def dump(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class ScriptedAgent(ThreadingHTTPServer):
    """Serves one version over one binding, keeps the last request, and answers with `script(request)`."""

    def __init__(self, version, binding):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        interface = {"url": self.url, "protocolBinding": binding, "protocolVersion": version}
        capabilities = {"streaming": True, "pushNotifications": True}
        self.card = {"name": "Scripted", "supportedInterfaces": [interface], "capabilities": capabilities}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, *results):
        self.script = lambda _: results


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply("application/json", json.dumps(self.server.card))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.received = request.get("params", request)
        results = self.server.script(self.server.received)
        if "jsonrpc" in request:
            results = [{"jsonrpc": "2.0", "id": request["id"], "result": result} for result in results]
        if len(results) == 1:
            self.reply("application/json", json.dumps(results[0]))
        else:
            self.reply("text/event-stream", "".join(f"data: {json.dumps(result)}\n\n" for result in results))

    def reply(self, content_type, body):
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Keeps each request out of a failed test's output."""


@pytest.fixture(scope="module")
def scripted():
    dialects = {"current": ("1.0", "JSONRPC"), "old": ("0.3", "JSONRPC"), "old-rest": ("0.3", "HTTP+JSON")}
    agents = {name: ScriptedAgent(*dialect) for name, dialect in dialects.items()}
    yield agents
    for agent in agents.values():
        agent.shutdown()
        agent.server_close()


@pytest.fixture(scope="module")
def gateway(scripted, tmp_path_factory, tls, issuer, receiver):
    # With `ownership: agent`, ids cross as they are.
    settings = {"translate": True, "ownership": "agent", "webhooks": {"allow": [receiver.origin]}}
    policy = open_policy(issuer, {name: {"url": agent.url, **settings} for name, agent in scripted.items()})
    with Gateway(tmp_path_factory.mktemp("translation"), tls, policy) as gateway:
        yield gateway


@pytest.fixture
def call(gateway, issuer, http):
    """The results of a JSON-RPC call to an agent, in the version that it does not speak."""

    def call(agent, method, params):
        headers = {"Authorization": f"Bearer {issuer.token('alice')}"}
        headers["A2A-Version"] = "0.3" if agent == "current" else "1.0"
        request = {"jsonrpc": "2.0", "id": "r", "method": method, "params": params}
        body = http.post(gateway.mount(agent), json=request, headers=headers).text
        answers = [line.removeprefix("data:") for line in body.split("\n") if line.startswith("data:")] or [body]
        assert all("result" in json.loads(answer) for answer in answers), body
        return [json.loads(answer)["result"] for answer in answers]

    return call


def send(part, configuration):
    given = {"message": message("ROLE_USER", part), "configuration": configuration, "metadata": {"blocking": 1}}
    return given, ParseDict(given, a2a_pb2.SendMessageRequest())


@pytest.mark.parametrize("configuration", CONFIGURATIONS, ids=["waiting", "at once"])
@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_send_and_its_task_cross_in_both_directions(scripted, call, part, configuration):
    given, request = send(part, configuration)
    old_request = conversions.to_compat_send_message_request(request, "r")
    old_task = conversions.to_compat_task(task(part=part))

    scripted["old"].answer(dump(old_task))
    [result] = call("old", "SendMessage", given)
    assert dump(types.MessageSendParams.model_validate(scripted["old"].received)) == dump(old_request.params)
    assert ParseDict(result, a2a_pb2.SendMessageResponse()).task == conversions.to_core_task(old_task)

    scripted["current"].answer({"task": MessageToDict(task(part=part))})
    [result] = call("current", "message/send", dump(old_request.params))
    received = ParseDict(scripted["current"].received, a2a_pb2.SendMessageRequest())
    assert received == conversions.to_core_send_message_request(old_request)
    assert result == dump(old_task)


@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_a_send_and_its_task_cross_to_the_proto_of_0_3(scripted, call, part):
    given, request = send(part, CONFIGURATIONS[0])
    old_task = conversions.to_compat_task(task(part=part))
    scripted["old-rest"].answer({"task": MessageToDict(ToProto.task(old_task))})
    [result] = call("old-rest", "SendMessage", given)
    assert ParseDict(result, a2a_pb2.SendMessageResponse()).task == conversions.to_core_task(old_task)

    received = ParseDict(scripted["old-rest"].received, old_pb2.SendMessageRequest())
    expected = conversions.to_compat_send_message_request(request, "r").params
    if "raw" in part:
        # The SDK encodes a file twice here. The gateway writes it once, as the proto says.
        assert received.request.content[0].file.file_with_bytes == request.message.parts[0].raw
    else:
        assert dump(FromProto.message_send_params(received)) == dump(expected)


@pytest.mark.parametrize("state", STATES)
def test_a_task_in_each_state_crosses_in_both_directions(scripted, call, state):
    old_task = conversions.to_compat_task(task(state))
    scripted["old"].answer(dump(old_task))
    assert call("old", "GetTask", {"id": "t", "historyLength": 2}) == [MessageToDict(task(state))]
    assert scripted["old"].received == {"id": "t", "historyLength": 2}
    scripted["current"].answer(MessageToDict(task(state)))
    assert call("current", "tasks/get", {"id": "t", "historyLength": 0}) == [dump(old_task)]
    assert scripted["current"].received == {"id": "t"}


@pytest.mark.parametrize("state", STATES[2:])
def test_a_stream_crosses_in_both_directions(scripted, call, state):
    events = [
        {"task": {"id": "t", "contextId": "c", "status": status("SUBMITTED")}},
        {"statusUpdate": {**IDS, "status": status("WORKING", PARTS["list"]), "metadata": {"step": 1}}},
        {"artifactUpdate": {**IDS, "artifact": artifact(PARTS["object"])}},
        {"artifactUpdate": {**IDS, "artifact": artifact(INLINE_FILE), "append": True, "lastChunk": True}},
        {"statusUpdate": {**IDS, "status": status(state)}},
    ]
    current = [ParseDict(event, a2a_pb2.StreamResponse()) for event in events]
    old = [dump(conversions.to_compat_stream_response(event, "r").result) for event in current]
    # The SDK leaves `final` false when input is required, although the stream ends there.
    old[-1]["final"] = state != "AUTH_REQUIRED"
    given, request = send(PARTS["text"], CONFIGURATIONS[0])

    scripted["old"].answer(*old)
    results = call("old", "SendStreamingMessage", given)
    assert [ParseDict(result, a2a_pb2.StreamResponse()) for result in results] == current
    scripted["current"].answer(*events)
    assert (
        call("current", "message/stream", dump(conversions.to_compat_send_message_request(request, "r").params)) == old
    )


def test_a_webhook_crosses_in_both_directions(scripted, call, receiver):
    secrets = {"token": "k", "authentication": {"scheme": "Bearer", "credentials": "s"}}
    current = {"taskId": "t", "id": "w", "url": f"{receiver.origin}/translation", **secrets}

    def in_0_3(config):
        parsed = ParseDict(config, a2a_pb2.TaskPushNotificationConfig())
        return dump(conversions.to_compat_task_push_notification_config(parsed))

    for agent in scripted.values():
        agent.script = lambda config: [config]
    assert call("old", "CreateTaskPushNotificationConfig", current) == [current]
    relayed = scripted["old"].received
    assert relayed == in_0_3({"taskId": "t", "id": "w", "url": relayed["pushNotificationConfig"]["url"]})
    scripted["old"].answer([relayed])
    assert call("old", "ListTaskPushNotificationConfigs", {"taskId": "t"}) == [{"configs": [current]}]

    assert call("current", "tasks/pushNotificationConfig/set", in_0_3(current)) == [in_0_3(current)]
    relayed = scripted["current"].received
    assert relayed == {"taskId": "t", "id": "w", "url": relayed["url"]}
    scripted["current"].answer({"configs": [relayed]})
    assert call("current", "tasks/pushNotificationConfig/list", {"id": "t"}) == [[in_0_3(current)]]
