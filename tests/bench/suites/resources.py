"""Idle memory, added latency at 3,000 calls a second, 10,000 idle streams, and ten times capacity."""

import json
import resource
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace

from ..harness import loads, messages
from ..harness.client import drive
from ..harness.generators import h2_arguments, wrk
from ..harness.loads import KIB, MIB, Load
from ..harness.messages import Json
from ..harness.process import Failure
from ..harness.proxies import Gateway, Proxy, agent_entry
from ..harness.report import Cell, Table
from ..harness.rig import Rig

_PACE, _STREAMS = 3000, 10_000
_SHED = {"over_quota", "overloaded"}
_CUT_SHORT = "the body is cut short or corrupt"


def run(rig: Rig) -> Iterator[Table]:
    with rig.scope() as scoped:
        yield _light_load(scoped)
    columns = ["Callers use", "Streams", "Memory MiB", "KiB per stream"]
    yield Table("Idle streams", columns, [_idle_streams(rig, http2=False), _idle_streams(rig, http2=True)])

    # One principal may have 256 calls in flight. Large requests may fill half of the memory budget, and those of
    # one principal or agent seven eighths of a quarter.
    large = loads.send({"text": messages.prose(messages.MIXED, MIB)})
    rows = [
        _overload(rig, "256 small calls of one principal", loads.small(), 256, budget=512),
        _overload(rig, "14 messages of 1 MiB, one principal's share", large, 14, budget=64),
        _overload(rig, "256 messages of 1 MiB, of eight principals", large, 256, budget=512, parties=8),
    ]
    columns = ["Capacity", "Connections", "Succeeded", "Shed", "Failed", "Peak MiB above idle", "Budget MiB"]
    yield Table("Ten times capacity, with an agent that takes 100 ms", columns, rows)


def _light_load(rig: Rig) -> Table:
    small = loads.small()
    agent, request = small.agent(rig), small.request.showing(rig.issuer.bearer())
    gateway = Gateway(rig, agent)
    request.ask(gateway)
    began = gateway.process.settled_cpu()
    time.sleep(rig.seconds)
    idle_memory, idle_cpu = gateway.process.memory(), (gateway.process.cpu() - began) / rig.seconds

    targets = (Proxy(agent.process, agent.port, "/rpc"), gateway)
    # One pause of the machine decides a round's p99, so this takes more rounds than the others.
    rounds = [[drive(target, request, 2 * rig.seconds, _PACE).p99 for target in targets] for _ in range(3 * rig.rounds)]
    direct, through = (statistics.median(column) * 1e3 for column in zip(*rounds, strict=True))
    rows: list[list[Cell]] = [
        ["Idle memory, MB", idle_memory / 1e6],
        ["Idle CPU, per cent of a core", idle_cpu * 100],
        [f"p99 at {_PACE:,} small calls a second, straight to the agent, ms", direct],
        ["The same through the gateway, ms", through],
        ["Added, ms", through - direct],
    ]
    return Table("Idle and light load", ["Quantity", "Measured"], rows)


def _idle_streams(rig: Rig, *, http2: bool) -> list[Cell]:
    """Each stream has had two events. The agent speaks HTTP/1.1, and the kernel's buffers do not count."""
    load = loads.streamed(messages.progress(1))
    # Over HTTP/1.1 a stream needs two descriptors, and the gateway keeps some spare.
    spare = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 600
    streams = min(_STREAMS, spare if http2 else spare // 2) // 100 * 100
    limits = dict.fromkeys(
        ("streams_per_principal", "calls_per_principal", "calls_per_agent", "running_tasks"), 2 * _STREAMS
    )
    with rig.scope() as scoped:
        agent = replace(load, reply=replace(load.reply, linger=120)).agent(scoped)
        # One principal stands in for many here, so it needs their share of the budget.
        gateway = Gateway(scoped, agent, {"limits": limits | {"memory_budget": "2 GiB"}})
        gateway.process.settled_cpu()
        before = gateway.process.memory()
        shape = [f"-c{streams // 100}", "-m100", "-r1"] if http2 else ["--h1", f"-c{streams}", "-r100"]
        arguments = h2_arguments(rig, gateway, load.request.showing(rig.issuer.bearer()))
        callers = scoped.start(
            ["h2load", f"-n{streams}", *shape, "--rate-period=40ms", *arguments], rig.path("h2load.log")
        )
        callers.wait_for(
            lambda: gateway.metric("open_streams") >= streams or bool(gateway.outcomes()), "streams", pause=0.2
        )
        gateway.process.settled_cpu()
        if ended := gateway.outcomes():
            raise Failure(f"streams ended: {dict(ended)}\n{gateway.first_refusal()}")
        after = gateway.process.memory()
    return ["HTTP/2" if http2 else "HTTP/1.1", streams, after / MIB, (after - before) / streams / KIB]


def _overload(rig: Rig, name: str, load: Load, capacity: int, budget: int, parties: int = 1) -> list[Cell]:
    """A call is shed if it gets 429 or 503 before it is forwarded. Any other end but success is a failure.

    There are as many principals as agents: `parties` of each.
    """
    names = [f"party-{number}" for number in range(parties)]
    with rig.scope() as scoped:
        agent = replace(load, reply=replace(load.reply, delay=0.1, reads=False)).agent(scoped)
        changes = {
            "limits": {"memory_budget": f"{budget} MiB"},
            "callers": {"staff": {"jwt": {"subject": names}}},
            "agents": {name: agent_entry(agent) for name in names},
            "rules": [{"name": "staff-calls", "callers": ["staff"], "agents": names, "allow": ["all"]}],
        }
        gateway = Gateway(scoped, agent, changes)
        requests = [
            replace(load.request, path=f"/agents/{name}", absolute=True).showing(rig.issuer.bearer(name))
            for name in names
        ]
        request, idle = requests[0], gateway.process.memory()
        request.ask(gateway)
        run = wrk(replace(rig, seconds=5 * rig.rounds * rig.seconds), gateway, requests, connections=10 * capacity)
        gateway.process.settled_cpu()
        counted, peak = gateway.outcomes(), gateway.process.peak_memory()
        request.ask(gateway)
    shed = sum(counted[reason] for reason in _SHED)
    if not shed or run.calls == run.refused:
        raise Failure(f"{name}: some calls should succeed and some be shed, not {dict(counted)}")
    with (gateway.folder / "audit.jsonl").open() as audit:
        failed = sum(_has_failed(json.loads(line)) for line in audit)
    return [name, 10 * capacity, run.calls - run.refused, shed, failed, (peak - idle) / MIB, budget]


def _has_failed(record: Json) -> bool:
    # When wrk stops, it hangs up on the calls and uploads that it has in flight.
    if record["decision"] == "allow" or record.get("reason") == "abandoned" or record.get("cause") == _CUT_SHORT:
        return False
    return "agent_us" in record or record.get("reason") not in _SHED
