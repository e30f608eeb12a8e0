"""Small, large, burst and token loads through nginx, HAProxy and the gateway."""

import statistics
from collections.abc import Callable, Iterator

from ..harness import loads
from ..harness.agent import Agent
from ..harness.measure import Case, Sample, medians, under
from ..harness.proxies import Gateway, Proxy, haproxy, nginx
from ..harness.report import Cell, Table, costs
from ..harness.rig import Rig

CONTENDERS: dict[str, Callable[[Rig, Agent], Proxy]] = {"nginx": nginx, "HAProxy": haproxy, "a2a-gate": Gateway}
CALLS: dict[str, Callable[[], loads.Load]] = {"Small": loads.small, "Large": loads.large, "Burst": loads.stream}
LOADS = CALLS | {"Chunks": loads.chunks, "Tokens": loads.tokens}
_RUNS = 3


def run(rig: Rig) -> Iterator[Table]:
    runs = [_whole_run(rig) for _ in range(_RUNS)]
    samples = {case: Sample.median([run[case] for run in runs]) for case in runs[0]}
    rows: list[list[Cell]] = []
    for load in LOADS:
        ratios = [run[load, "a2a-gate"].cpu_us / run[load, "HAProxy"].cpu_us for run in runs]
        cpu = [samples[load, name].cpu_us for name in CONTENDERS]
        rows.append([load, *cpu, statistics.median(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}"])
    columns = ["Load", *CONTENDERS, "a2a-gate / HAProxy", "Range"]
    yield Table("CPU µs per call, or per event of Chunks and Tokens", columns, rows)
    rows = [[load, name, sample.per_second, sample.p99_ms] for (load, name), sample in samples.items() if load in CALLS]
    yield Table("Throughput and latency", ["Load", "Proxy", "Calls a second", "p99 ms"], rows)


def _whole_run(rig: Rig) -> dict[tuple[str, str], Sample]:
    """Each run has processes of its own, since two of one program differ for as long as they live."""
    with rig.scope() as scoped:
        return medians(scoped, {(load, name): prepare(scoped, load, name)[1] for load in LOADS for name in CONTENDERS})


def hold(rig: Rig, load: str, contender: str) -> Iterator[Table]:
    """Keeps one contender under one load, for a profiler."""
    proxy, case = prepare(rig, load, contender)
    print(f"pid {proxy.process.pid}", flush=True)
    yield costs(load, "Proxy", {contender: case()})


def prepare(rig: Rig, name: str, contender: str) -> tuple[Proxy, Case]:
    load = LOADS[name]()
    proxy = CONTENDERS[contender](rig, load.agent(rig))
    return proxy, under(rig, proxy, load)
