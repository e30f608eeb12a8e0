"""A policy of 1,000 agents, 10,000 callers, 10,000 rules and 100 guards; a store of 5 million tasks."""

import contextlib
import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..harness import loads, tasks
from ..harness.agent import Agent
from ..harness.generators import wrk
from ..harness.loads import MIB
from ..harness.measure import medians, steady
from ..harness.messages import Json
from ..harness.process import Failure
from ..harness.proxies import Gateway, agent_entry
from ..harness.report import Cell, Table
from ..harness.rig import Rig
from ..harness.timings import load_times
from .guards import GUARD

_AGENTS, _CALLERS, _RULES, _GUARDS = 1000, 10_000, 10_000, 100
_EXPIRY_SECONDS = 60


def run(rig: Rig) -> Iterator[Table]:
    with rig.scope() as scoped:
        yield _policies(scoped)
    yield from _stores(rig)


def _policies(rig: Rig) -> Table:
    agent, request = loads.small().agent(rig), loads.small().request.showing(rig.issuer.bearer())
    large = f"{_AGENTS:,} agents, {_CALLERS:,} callers, {_RULES:,} rules with conditions, {_GUARDS} guards"
    policies = {"One of each": {}, large: _large_policy(agent)}
    times = {name: load_times(rig, agent, changes) for name, changes in policies.items()}
    gateways = {name: Gateway(rig, agent, changes) for name, changes in policies.items()}
    memory = {name: gateway.process.memory() / MIB for name, gateway in gateways.items()}
    samples = medians(rig, {name: steady(rig, gateway, request) for name, gateway in gateways.items()})
    base = samples["One of each"].cpu_us
    rows: list[list[Cell]] = [
        [name, *times[name], memory[name], sample.cpu_us, sample.cpu_us / base] for name, sample in samples.items()
    ]
    columns = ["Policy", "`check` ms", "Start-up ms", "Memory MiB", "CPU µs per call", "Against the first row"]
    return Table("A large policy", columns, rows)


def _large_policy(agent: Agent) -> Json:
    """With the benchmark's own agent and caller. A tenth of the rules name that agent, and each has a condition."""
    agents = [f"agent-{number}" for number in range(1, _AGENTS)]
    callers = [f"caller-{number}" for number in range(1, _CALLERS)]
    rules = [
        {
            "callers": [callers[number % len(callers)]],
            "agents": [agents[number % len(agents)], *(["invoices"] if number % 10 == 0 else [])],
            "allow": ["send", "get"],
            "when": f'claims.sub != "user-{number}" && size(message.text) < {10_000 + number}',
        }
        for number in range(1, _RULES)
    ]
    return {
        "agents": dict.fromkeys(agents, agent_entry(agent)),
        "callers": {name: {"jwt": {"issuer": "test", "subject": name}} for name in callers},
        "rules": [*rules, {"callers": ["staff"], "agents": ["invoices"], "allow": ["all"]}],
        "guards": [_guard(name) for name in agents[:_GUARDS]],
    }


def _guard(agent: str) -> Json:
    """Each has a host of its own, so that no two are the same."""
    return GUARD | {"name": agent, "agents": [agent], "allow_hosts": [f"{agent}.example.com"]}


def _stores(rig: Rig) -> Iterator[Table]:
    agent, alice = tasks.keeper(rig, clock=True), rig.issuer.bearer()
    requests = {"Send": loads.small().request, f"List, a page of {tasks.PAGE}": tasks.LIST}
    full = Gateway(rig, agent)
    indexed = _fill(rig, full, alice)
    cases = {}
    for name, request in requests.items():
        empty = Gateway(rig, agent)
        tasks.make_page(empty, alice)
        cases[name, "empty"] = steady(rig, empty, request.showing(alice))
        cases[name, "full"] = steady(rig, full, request.showing(alice))
    cpu = {key: sample.cpu_us for key, sample in medians(rig, cases).items()}
    rows: list[list[Cell]] = [
        [name, cpu[name, "empty"], cpu[name, "full"], cpu[name, "full"] / cpu[name, "empty"]] for name in requests
    ]
    yield Table("A large store: CPU µs per call", ["Call", "A new store", f"{indexed:,} tasks", "Ratio"], rows)

    rows = [
        ["Memory, MiB", full.process.memory() / MIB],
        ["Peak memory, MiB", full.process.peak_memory() / MIB],
        ["Disk, MiB", _disk(full.folder / "state") / MIB],
    ]
    rows += _expire(rig, full)
    yield Table("A large store: memory and disk", [f"With {indexed:,} tasks", "Measured"], rows)


def _fill(rig: Rig, gateway: Gateway, credential: dict[str, str]) -> int:
    """Through the front door, so that the store is as traffic would leave it. One caller owns every task."""
    send, sent = loads.small().request.showing(credential), 0
    send.ask(gateway)
    while sent < rig.tasks:
        run = wrk(replace(rig, seconds=min(5, 1 + rig.tasks // 100_000)), gateway, [send])
        if run.refused or run.broken or not run.calls:
            raise Failure(f"the store could not be filled: {run}\n{gateway.first_refusal()}")
        sent += run.calls
    gateway.process.settled_cpu()
    listed = int(json.loads(tasks.LIST.showing(credential).ask(gateway))["totalSize"])
    if listed < sent:
        raise Failure(f"{sent} tasks were started, but {listed} are listed")
    return listed


def _expire(rig: Rig, gateway: Gateway) -> list[list[Cell]]:
    """Restarts with a retention that every task has outlived, and watches the folder shrink."""
    state = gateway.folder / "state"
    gateway.process.stop()
    gateway.policy.write_text(json.dumps(json.loads(gateway.policy.read_text()) | {"limits": {"task_retention": "1s"}}))
    began, before = time.monotonic(), _disk(state)
    gateway.start(rig)
    while _disk(state) > before / 4 and time.monotonic() - began < min(_EXPIRY_SECONDS, 5 + rig.tasks / 20_000):
        time.sleep(0.5)
    return [
        ["Restart, ms", gateway.start_up * 1e3],
        ["Disk after all have expired, MiB", _disk(state) / MIB],
        ["Time until that reading, s", time.monotonic() - began],
    ]


def _disk(folder: Path) -> int:
    blocks = 0
    for file in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # The store removes files as it compacts.
            blocks += file.stat().st_blocks
    return blocks * 512
