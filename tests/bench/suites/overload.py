"""Ten times capacity within 1 GiB, with contracts, webhooks and 100,000 distinct tokens."""

import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..harness import loads, messages, webhooks
from ..harness.agent import Agent, Reply
from ..harness.generators import wrk, wrk_command
from ..harness.loads import KIB, MIB, Load
from ..harness.measure import measure
from ..harness.messages import Json
from ..harness.process import Failure
from ..harness.proxies import Gateway, agent_entry
from ..harness.report import Cell, Table
from ..harness.request import Request
from ..harness.rig import Rig

# The Helm chart's limit. It is compared with the gateway's peak resident memory.
_CAP = 1024 * MIB
_TOKENS, _GROUPS, _BATCH = 100_000, 50, 20_000
_WEBHOOKS, _NOTIFICATIONS = 200, 5000
# Calls must pile up even where the load generator is slower than the gateway.
_AGENT_SECONDS = 3
_REST_SECONDS = 60
_PARTIES = [f"party-{number}" for number in range(8)]
_SHED = {"over_quota", "overloaded"}
_CUT_SHORT = "the body is cut short or corrupt"

# A recursive model with a set in it, as Pydantic writes one.
_CHILDREN = {"type": "array", "uniqueItems": True, "items": {"$ref": "#/$defs/node"}}
_NODE = {
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"type": "integer"}, "children": {"anyOf": [_CHILDREN, {"type": "null"}]}},
}
_SCHEMA = messages.REQUEST_SCHEMA | {
    "$defs": {"node": _NODE},
    "properties": messages.REQUEST_SCHEMA["properties"] | {"extra": {"$ref": "#/$defs/node"}},
}


@dataclass(frozen=True)
class Flood:
    name: str
    # Sent in turn. The first is valid, and any other breaks the input contract.
    loads: Sequence[Load]
    # Calls that the gateway has room for.
    capacity: int
    # As many principals as agents.
    parties: int = 1


def run(rig: Rig) -> Iterator[Table]:
    large = loads.send({"text": messages.prose(messages.MIXED, MIB)})
    floods = {
        512: [
            Flood("256 small calls of one principal", [loads.small()], 256),
            Flood("256 messages of 1 MiB, of eight principals", [large], 256, parties=8),
            Flood("64 trees of 1 MiB under a recursive schema, half invalid", [_tree(0), _tree("")], 64, parties=8),
        ],
        64: [Flood("14 messages of 1 MiB, one principal's share", [large], 14)],
    }
    groups = [f"group-{number:030}" for number in range(_GROUPS)]
    tokens = [rig.issuer.bearer(f"user-{number}", "EdDSA", groups=groups) for number in range(_TOKENS)]
    rows: list[list[Cell]] = []
    after: list[list[Cell]] = []
    for budget, some in floods.items():
        with rig.scope() as scoped:
            gateway, idle, notifications = _crowded_gateway(scoped, budget, tokens)
            rows += [[*_withstand(scoped, gateway, flood, notifications), budget] for flood in some]
            time.sleep(_REST_SECONDS)
            rested = gateway.process.memory()
            after.append([budget, idle / 1e6, gateway.process.peak_memory() / 1e6, rested / 1e6, (rested - idle) / 1e6])
    columns = ["Capacity", "Connections", "Succeeded", "Shed", "Notifications", "Peak MiB so far", "Budget MiB"]
    yield Table(
        "Ten times capacity and a slow agent, with peak resident memory held to 1 GiB (no cgroup)", columns, rows
    )
    yield Table("Resident MB a minute later", ["Budget MiB", "Idle", "Peak", "A minute later", "Over idle"], after)


def _tree(last_id: object) -> Load:
    children: list[Json] = [{"id": number, "children": [{"id": 1, "children": None}]} for number in range(20_000)]
    children.append({"id": -1, "children": [{"id": last_id}]})
    return loads.send(messages.invoice(extra={"id": 0, "children": children}))


def _crowded_gateway(rig: Rig, budget: int, tokens: Sequence[dict[str, str]]) -> tuple[Gateway, int, list[Request]]:
    """A gateway that has seen every token, its memory before that, and notifications for a receiver that takes 2 s."""
    small = loads.small()
    quick = Agent(rig, {small.location: small.reply, **webhooks.REPLIES})
    slow = replace(small, reply=replace(small.reply, delay=_AGENT_SECONDS)).agent(rig)
    receiver = Agent(rig, {"= /slow": Reply(b"{}", delay=2)})
    schema = rig.path("tree.json")
    schema.write_text(json.dumps(_SCHEMA))
    party = agent_entry(slow)
    party["input"]["schema"] = str(schema)
    changes = {
        "limits": {"memory_budget": f"{budget} MiB"},
        "callers": {
            "staff": {"jwt": {"subject": ["alice", *_PARTIES]}},
            "users": {"jwt": {"issuer": "test", "claims": {"groups": f"group-{0:030}"}}},
        },
        "agents": {"invoices": webhooks.policy(receiver), **dict.fromkeys(_PARTIES, party)},
        "rules": [{"name": "calls", "callers": ["staff", "users"], "agents": "*", "allow": ["all"]}],
    }
    gateway = Gateway(rig, quick, changes)
    idle = gateway.process.memory()
    for start in range(0, len(tokens), _BATCH):
        _send_each(rig, gateway, [small.request.showing(token) for token in tokens[start : start + _BATCH]])
    update = messages.progress(1, text=messages.prose(messages.ENGLISH, 16 * KIB))
    return gateway, idle, webhooks.notifications(gateway, quick, tokens[:_WEBHOOKS], f"{receiver.url}/slow", update)


def _send_each(rig: Rig, gateway: Gateway, requests: Sequence[Request]) -> None:
    measure(gateway, lambda: wrk(rig, gateway, requests, count=len(requests)))


def _withstand(rig: Rig, gateway: Gateway, flood: Flood, notifications: Sequence[Request]) -> list[Cell]:
    """A call is shed if it gets 429 or 503 before it is forwarded. Any other end but the right one fails."""
    requests = [
        replace(load.request, path=f"/agents/{name}", absolute=True).showing(rig.issuer.bearer(name))
        for name in _PARTIES[: flood.parties]
        for load in flood.loads
    ]
    seconds, audit = 4 * rig.rounds * rig.seconds, gateway.folder / "audit.jsonl"
    gateway.process.settled_cpu()
    start = audit.stat().st_size
    with rig.scope() as scoped:
        scoped.start(wrk_command(rig, gateway, notifications, seconds + 60, 2, _NOTIFICATIONS), rig.path("wrk.log"))
        wrk(replace(rig, seconds=seconds), gateway, requests, connections=10 * flood.capacity)
    gateway.process.wait_for(lambda: gateway.metric("open_connections") == 0, "the flood to end", pause=0.1)
    # A send keeps its place until the agent answers, even if its caller has left.
    time.sleep(_AGENT_SECONDS)
    gateway.process.settled_cpu()
    requests[0].ask(gateway)

    ends, peak = _ends(audit, start), gateway.process.peak_memory()
    expected = {"allow", "shed", "notified"} | ({"input_contract"} if len(flood.loads) > 1 else set())
    if set(ends) != expected or ends["allow"] < 2:
        raise Failure(f"{flood.name}: the ends should be {sorted(expected)}, not {dict(ends)}")
    if peak > _CAP:
        raise Failure(f"{flood.name}: resident memory reached {peak // MIB} MiB")
    return [flood.name, 10 * flood.capacity, ends["allow"], ends["shed"], ends["notified"], peak / MIB]


def _ends(audit: Path, start: int) -> Counter[str]:
    """How the calls since the offset `start` ended, and how many notifications were accepted."""
    ends: Counter[str] = Counter()
    with audit.open("rb") as lines:
        lines.seek(start)
        for record in (json.loads(line) for line in lines if line.endswith(b"\n")):
            end = record.get("reason") or record.get("decision")
            if record["event"] == "notification" and end == "allow":
                ends["notified"] += 1
            # When wrk stops, it hangs up on the calls and uploads that it has in flight.
            elif record["event"] == "call" and end != "abandoned" and record.get("cause") != _CUT_SHORT:
                ends["shed" if end in _SHED and "agent_us" not in record else end] += 1
    return ends
