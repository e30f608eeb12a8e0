"""Agent frameworks that speak different versions of A2A reach each other through the gateway."""

import hashlib
import os
import secrets
import subprocess

import pytest

from harness.model import Model, answer_for, question_for
from harness.processes import GATE, INSTALLED, SUITE, Process, eventually, free_port
from harness.servers import Gateway

KEY = secrets.token_urlsafe(32)
# LangGraph derives this id from the name of the graph.
PATHS = {"strands": "", "microsoft": "", "langgraph": "/a2a/fe096781-5601-53d2-b2f6-0d3403f7e9ca"}
NO_TELEMETRY = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "OTEL_SDK_DISABLED": "true",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("frameworks")


@pytest.fixture(scope="module")
def command(running, folder, tls):
    """The command for a framework's agent or client. It inherits no credential, and can reach only loopback."""
    model = running.enter_context(Model())
    environment = NO_TELEMETRY | {
        "PATH": os.environ["PATH"],
        "HOME": folder,
        "PYTHONPYCACHEPREFIX": INSTALLED / "pycache",
        "SSL_CERT_FILE": tls.ca,
        "OPENAI_API_KEY": "unused",
        "OPENAI_BASE_URL": f"{model.origin}/v1",
        "http_proxy": model.origin,
        "https_proxy": model.origin,
        "no_proxy": "127.0.0.1,localhost",
    }

    def command(framework, role, *arguments):
        script = [INSTALLED / framework / "bin" / "python", SUITE / "frameworks" / f"{framework}_{role}.py"]
        return ["env", "-i", *(f"{name}={value}" for name, value in environment.items()), *script, *arguments]

    return command


@pytest.fixture(scope="module")
def gateway(running, folder, command, tls):
    agents = {}
    for name, path in PATHS.items():
        port = free_port()
        running.enter_context(Process(command(name, "agent", str(port)), folder / f"{name}.log", port, cwd=folder))
        agents[name] = {"url": f"http://127.0.0.1:{port}{path}", "translate": True}
    policy = {
        "callers": {"fleet": {"api_key": {"sha256": hashlib.sha256(KEY.encode()).hexdigest()}}},
        "agents": agents,
        "rules": [{"callers": "fleet", "agents": "*", "allow": ["card", "send", "get"]}],
    }
    return running.enter_context(Gateway(folder, tls, policy))


def output_of(command):
    run = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


@pytest.mark.parametrize("mode", ["send", "stream"])
@pytest.mark.parametrize(
    ("client", "agent", "translated_to"),
    [
        ("strands", "microsoft", "1.0"),
        ("microsoft", "strands", "0.3"),
        ("microsoft", "langgraph", None),
        ("strands", "langgraph", None),
    ],
)
def test_a_client_gets_the_answer_of_another_frameworks_agent(command, gateway, client, agent, translated_to, mode):
    parcel, earlier = secrets.token_hex(4), len(gateway.audit())
    answer = output_of(command(client, "client", gateway.mount(agent), KEY, question_for(parcel), mode))
    # Strands puts a line break after each chunk.
    assert "".join(answer_for(parcel).split()) in "".join(answer.split())

    def send():
        calls = (record for record in gateway.audit()[earlier:] if record["event"] == "call")
        return next((record for record in calls if record["operation"] == "send"), None)

    record = eventually(send, "the send is audited")
    assert record.get("agent_version") == translated_to
    assert ("stream" in record["method"].lower()) == (mode == "stream")


@pytest.mark.parametrize("agent", PATHS)
def test_the_probe_passes_in_every_version_and_binding(gateway, folder, agent):
    printed = output_of([GATE, "probe", folder / "policy.yaml", "--agent", agent, "--send", question_for("7")])
    assert "offered as JSONRPC 1.0, HTTP+JSON 1.0, JSONRPC 0.3" in printed
    assert printed.count("ok: a task, completed") == 9, printed
    assert ("`forward_headers: [langgraph-a2a-history-scope]`" in printed) == (agent == "langgraph")
