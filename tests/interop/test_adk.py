"""A Google ADK agent behind policies/adk.yaml. Whatever the caller must not see has SECRET in it."""

import asyncio
import copy
import json

import pytest
import yaml

from agents.adk import VERDICT
from clients.adk import converse, remote_agent
from harness.callers import bearer, rpc, saying
from harness.processes import ROOT
from harness.servers import Agent, Gateway

# A client that asks for this extension gets ADK's newer executor, which sends tool calls as artifacts.
EXTENSION = "https://google.github.io/adk-docs/a2a/a2a-extension/"

executors = pytest.mark.parametrize("legacy", [True, False], ids=["legacy-executor", "new-executor"])
modes = pytest.mark.parametrize("streaming", [False, True], ids=["unary", "streaming"])


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    with Agent("adk", tmp_path_factory.mktemp("adk")) as agent:
        yield agent


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, tls, issuer, agent):
    folder = tmp_path_factory.mktemp("adk-gateway")
    (folder / "schemas").symlink_to(ROOT / "policies" / "schemas")
    policy = yaml.safe_load((ROOT / "policies" / "adk.yaml").read_text())
    policy["issuers"]["corp"] = issuer.policy
    policy["agents"]["invoices"]["url"] = agent.url
    # The same agent again, behind one input schema for requests and approvals alike.
    request = {"properties": {"script": {"type": "string"}}, "additionalProperties": False, "type": "object"}
    (folder / "input.json").write_text(json.dumps({"anyOf": [request, {"$ref": "schemas/adk-approval.json"}]}))
    typed = {key: value for key, value in policy["agents"]["invoices"].items() if key != "follow_up"}
    policy["agents"]["typed"] = copy.deepcopy(typed) | {"input": {"schema": "input.json"}}
    policy["rules"][0]["agents"].append("typed")
    with Gateway(folder, tls, policy) as gateway:
        yield gateway


@pytest.fixture
def url(gateway):
    return gateway.mount("invoices")


@pytest.fixture
def token(issuer):
    return issuer.token("expense-agent")


@pytest.fixture
def talk(url, token, streaming, legacy):
    return lambda text: asyncio.run(converse(remote_agent(url, token, streaming, legacy), text))


def answer(events):
    assert not [event.error_message for event in events if event.error_message]
    texts = [part.text for event in events if event.content for part in event.content.parts if part.text]
    return json.loads(texts[-1].removeprefix("```json").removesuffix("```"))


@executors
@modes
@pytest.mark.parametrize("script", ["plain", "tool", "think", "chunks", "fence"])
def test_adks_client_gets_the_verdict_alone(talk, script):
    [events] = talk(script)
    assert answer(events) == json.loads(VERDICT)
    assert "SECRET" not in str(events)


@executors
@modes
@pytest.mark.parametrize(("script", "question"), [("confirm", "adk_request_confirmation"), ("approve", "approve")])
def test_a_person_approves_and_the_task_goes_on(talk, script, question):
    paused, resumed = talk(script)
    assert question in [call.name for event in paused for call in event.get_function_calls()]
    assert answer(resumed) == json.loads(VERDICT)
    assert "SECRET" not in str([paused, resumed])


@executors
@modes
@pytest.mark.parametrize("script", ["confirm", "approve"])
def test_an_approval_passes_an_input_schema_and_prose_does_not(gateway, token, streaming, legacy, script):
    def talk(text):
        return asyncio.run(converse(remote_agent(gateway.mount("typed"), token, streaming, legacy), text))

    _, resumed = talk(json.dumps({"script": script}))
    assert answer(resumed) == json.loads(VERDICT)
    [refused] = talk(script)
    assert refused[-1].error_message


@executors
@modes
def test_an_answer_that_breaks_the_schema_is_an_error(talk):
    [events] = talk("ramble")
    assert events[-1].error_message
    assert "SECRET" not in str(events)


@executors
@pytest.mark.parametrize("method", ["SendMessage", "SendStreamingMessage"])
@pytest.mark.parametrize(
    ("script", "state"),
    [("tool", "COMPLETED"), ("think", "COMPLETED"), ("fail", "FAILED"), ("approve", "INPUT_REQUIRED")],
)
def test_what_the_agent_leaks_directly_is_not_on_the_wire(http, agent, url, token, legacy, method, script, state):
    headers = bearer(token) | ({} if legacy else {"A2A-Extensions": EXTENSION})

    def everything(url):
        reply = rpc(http, url, method, saying(script), headers).text
        first = json.loads(next(line for line in reply.splitlines() if "{" in line).removeprefix("data:"))
        return reply + rpc(http, url, "GetTask", {"id": first["result"]["task"]["id"]}, headers).text

    hides_it_itself = script == "fail" and not legacy
    assert ("SECRET" in everything(agent.url)) != hides_it_itself
    through = everything(url)
    assert f"TASK_STATE_{state}" in through
    assert "SECRET" not in through
