"""The small call with each optional feature, through each binding and on both stores."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ..harness import dialects, loads, stores
from ..harness.agent import Agent, Reply
from ..harness.loads import Load
from ..harness.measure import Case, medians, steady, steady_over_h2
from ..harness.messages import Json
from ..harness.proxies import Gateway
from ..harness.report import Cell, Table
from ..harness.rig import Rig
from .conditions import ON_TEXT_TOO
from .guards import GUARD

_BINDINGS: dict[str, Callable[[], Load]] = {
    "JSON-RPC": loads.small,
    "REST": dialects.rest,
    "gRPC": lambda: dialects.grpc("1.0"),
}
_TRANSLATED = "Translation, for a 0.3 agent"


def run(rig: Rig) -> Iterator[Table]:
    features = _features(Agent(rig, {"= /scan": Reply(b'{"flagged":false}', reads=True)}))
    for store in ("the folder", "Redis"):
        columns: list[list[Cell]] = []
        for binding in _BINDINGS:
            # gRPC is not translated.
            offered = {name: it for name, it in features.items() if (name, binding) != (_TRANSLATED, "gRPC")}
            with rig.scope() as scoped:
                cases = {name: _case(scoped, binding, store, name, changes) for name, changes in offered.items()}
                samples = medians(scoped, cases)
            columns.append([samples[name].cpu_us if name in samples else "" for name in features])
        rows = [list(row) for row in zip(features, *columns, strict=True)]
        yield Table(f"Features, with the state in {store}: CPU µs per call", ["With", *_BINDINGS], rows)


def _features(scanner: Agent) -> dict[str, Json]:
    rule = {"callers": ["staff"], "agents": ["invoices"], "allow": ["send"], "when": ON_TEXT_TOO}
    asked = {"api": "http", "url": f"{scanner.url}/scan", "body": {"text": "$text"}, "deny_if": "response.flagged"}
    return {
        "Nothing more": {},
        "A condition": {"rules": [rule]},
        "All detectors": {"guards": [GUARD]},
        "A scanner, with its verdicts cached": {"guards": [{"name": "scan", "scanner": asked}]},
        "A delegation token": {"callers": {"it": {"jwt": {"issuer": "test", "subject": "it"}, "agent": "invoices"}}},
        _TRANSLATED: {},
    }


def _case(rig: Rig, binding: str, store: str, feature: str, changes: Json) -> Case:
    load, translates = _BINDINGS[binding](), feature == _TRANSLATED
    if translates:
        load = replace(dialects.in_0_3(loads.small()), request=load.request)
    agent = load.agent(rig)
    entry = {"grpc_url": f"http://127.0.0.1:{agent.grpc_port}", "translate": translates}
    state = stores.redis(rig) if store == "Redis" else {}
    gateway = Gateway(rig, agent, changes | state | {"agents": {"invoices": entry}})
    request = load.request.showing(rig.issuer.bearer(currency="EUR"))
    return steady_over_h2(rig, gateway, request) if binding == "gRPC" else steady(rig, gateway, request)
