"""Idle memory, added latency at 3,000 calls a second, and 10,000 idle streams."""

import resource
import statistics
import time
from collections.abc import Iterator
from dataclasses import replace

from ..harness import loads, messages
from ..harness.client import drive
from ..harness.generators import h2_arguments
from ..harness.loads import KIB, MIB
from ..harness.process import Failure
from ..harness.proxies import Gateway, Proxy
from ..harness.report import Cell, Table
from ..harness.rig import Rig

_PACE, _STREAMS = 3000, 10_000


def run(rig: Rig) -> Iterator[Table]:
    with rig.scope() as scoped:
        yield _light_load(scoped)
    columns = ["Callers use", "Streams", "Memory MiB", "KiB per stream"]
    yield Table("Idle streams", columns, [_idle_streams(rig, http2=False), _idle_streams(rig, http2=True)])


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
