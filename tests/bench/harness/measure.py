"""The method: check an answer, charge a proxy's CPU time to the calls it served, and take medians of rounds."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import TypeVar

from .client import listen
from .generators import CONNECTIONS, Run, ask_over_h2, h2load, wrk
from .loads import WORDS, Load
from .process import Failure
from .proxies import Gateway, Proxy
from .request import Request
from .rig import Rig

_STREAMS = 200

Name = TypeVar("Name", bound=Hashable)


@dataclass(frozen=True)
class Sample:
    cpu_us: float
    per_second: float
    p99_ms: float

    @staticmethod
    def median(samples: Sequence["Sample"]) -> "Sample":
        return Sample(*map(statistics.median, zip(*map(astuple, samples), strict=True)))


# Runs one round.
Case = Callable[[], Sample]


def measure(proxy: Proxy, generate: Callable[[], Run], outcome: str = "allow") -> Sample:
    """Fails unless every call ended in `outcome`."""
    before = proxy.outcomes() if isinstance(proxy, Gateway) else Counter()
    began = proxy.process.cpu()
    run = generate()
    used = proxy.process.settled_cpu() - began
    if not run.calls or run.broken or run.refused != (0 if outcome == "allow" else run.calls):
        raise Failure(f"not every call ended in `{outcome}`: {run}")
    if isinstance(proxy, Gateway):
        expect_outcomes(proxy, proxy.outcomes() - before, outcome, run.calls)
    return Sample(used / run.calls * 1e6, run.calls / run.seconds, run.p99 * 1e3)


def expect_outcomes(gateway: Gateway, counted: Counter[str], outcome: str, calls: int) -> None:
    # A generator that stops hangs up on the calls that it has in flight.
    if counted[outcome] < calls or counted.total() - counted[outcome] > CONNECTIONS:
        raise Failure(f"{calls} calls should end in `{outcome}`, not {dict(counted)}\n{gateway.first_refusal()}")


def steady(rig: Rig, proxy: Proxy, request: Request, *, connections: int = CONNECTIONS, count: int = 0) -> Case:
    """The same request over and over, from wrk."""
    request.ask(proxy)
    return lambda: measure(
        proxy, lambda: wrk(rig, proxy, [request], connections=connections, count=count), request.outcome
    )


def steady_over_h2(rig: Rig, gateway: Gateway, request: Request) -> Case:
    """The same, from h2load."""
    ask_over_h2(rig, gateway, request)
    return lambda: measure(gateway, lambda: h2load(rig, gateway, request))


def under(rig: Rig, proxy: Proxy, load: Load, *, connections: int = CONNECTIONS) -> Case:
    """`load` with an RS256 token. A paced one is 200 streams at once, and its cost is that of one event."""
    request = load.request.showing(rig.issuer.bearer())
    if not load.reply.pace:
        return steady(rig, proxy, request, connections=connections)

    def case() -> Sample:
        stream = measure(proxy, lambda: listen(proxy, request, _STREAMS))
        return replace(stream, cpu_us=stream.cpu_us / len(WORDS))

    return case


def through_gateway(rig: Rig, load: Load, *, connections: int = CONNECTIONS) -> Case:
    """`load` through a gateway of its own, with an RS256 token."""
    return under(rig, Gateway(rig, load.agent(rig)), load, connections=connections)


def medians(rig: Rig, cases: Mapping[Name, Case]) -> dict[Name, Sample]:
    """The cases take turns, so that a slow spell of the machine falls on all of them."""
    rounds = [{name: _named(name, case) for name, case in cases.items()} for _ in range(rig.rounds)]
    return {name: Sample.median([samples[name] for samples in rounds]) for name in cases}


def _named(name: Hashable, case: Case) -> Sample:
    try:
        return case()
    except Failure as failure:
        raise Failure(f"{name}: {failure}") from None
