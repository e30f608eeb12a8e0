"""The small call through this binary, the one that --baseline names, and HAProxy."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..harness import loads
from ..harness.measure import medians, steady
from ..harness.process import Failure
from ..harness.proxies import Gateway, Proxy, haproxy
from ..harness.report import Cell, Table
from ..harness.rig import Rig

# Two processes of one binary differ by a few per cent for as long as they live.
_COPIES = 3


def run(rig: Rig) -> Iterator[Table]:
    if not rig.baseline:
        raise Failure("this suite needs --baseline")
    load, baseline = loads.small(), replace(rig, binary=rig.baseline)
    agent, request = load.agent(rig), load.request.showing(rig.issuer.bearer())
    starters: dict[str, Callable[[], Proxy]] = {
        "HAProxy": lambda: haproxy(rig, agent),
        "Baseline": lambda: Gateway(baseline, agent),
        "This binary": lambda: Gateway(rig, agent),
    }
    cases = {(name, copy): steady(rig, start(), request) for copy in range(_COPIES) for name, start in starters.items()}
    samples = medians(rig, cases)
    costs = {name: [samples[name, copy].cpu_us for copy in range(_COPIES)] for name in starters}
    mean = {name: statistics.mean(each) for name, each in costs.items()}
    rows: list[list[Cell]] = [
        [name, mean[name], min(each), max(each), mean[name] / mean["HAProxy"]] for name, each in costs.items()
    ]
    yield Table("CPU µs per small call", ["Proxy", "Mean", "Best process", "Worst process", "Against HAProxy"], rows)
