"""Reads, refusals and the webhook relay; the time to check a policy and to start."""

import time
from collections.abc import Iterator
from dataclasses import replace

from ..harness import dialects, loads, messages, tasks, webhooks
from ..harness.agent import Agent
from ..harness.generators import Run, wrk
from ..harness.measure import Case, measure, medians, steady
from ..harness.proxies import Gateway
from ..harness.report import Table, costs
from ..harness.request import Request
from ..harness.rig import Rig
from ..harness.timings import load_times

_NOTIFICATIONS = 3000


def run(rig: Rig) -> Iterator[Table]:
    agent, alice = tasks.keeper(rig), rig.issuer.bearer()
    gateway = Gateway(rig, agent)
    task = tasks.make_page(gateway, alice)
    card = Request("/.well-known/agent-card.json", headers=loads.HEADERS, verb="GET", marker=b"skills", sealed=False)
    requests = {
        "Send": dialects.rest().request,
        "Get": tasks.get(task),
        "Cancel": tasks.cancel(task),
        "Card": card,
        f"List, a page of {tasks.PAGE}": tasks.LIST,
    }
    cases = {name: steady(rig, gateway, request.showing(alice)) for name, request in requests.items()}
    cases |= _refusals(rig, agent)
    cases["Notification, taken in and delivered"] = _relay(rig)
    yield costs("Operations, over REST", "Operation", medians(rig, cases))

    check, start_up = load_times(rig, agent)
    yield Table("Commands", ["With one agent", "ms"], [["`check`", check], ["`run`, until ready", start_up]])


def _refusals(rig: Rig, agent: Agent) -> dict[str, Case]:
    changes = {
        # Otherwise all but the first few failed logins would be throttled, which is another refusal.
        "limits": {"failed_logins": "100000000/min"},
        "callers": {
            "guest": {"jwt": {"issuer": "test", "subject": "carol"}},
            "slow": {"jwt": {"issuer": "test", "subject": "bob"}},
        },
        "rate_limits": [{"rate": "1000000/s"}, {"callers": ["slow"], "rate": "1/day"}],
    }
    gateway, send, bob = Gateway(rig, agent, changes), dialects.rest().request, rig.issuer.bearer("bob")
    send.showing(bob).ask(gateway)

    def refused(credential: dict[str, str], status: int, outcome: str) -> Case:
        request = replace(send.showing(credential), status=status, outcome=outcome, marker=b"error", sealed=False)
        return steady(rig, gateway, request)

    signed, other = rig.issuer.token().rpartition(".")[0], rig.issuer.token("bob").rpartition(".")[2]
    return {
        "401, no credential": refused({}, 401, "unauthenticated"),
        "401, a wrong RS256 signature": refused({"Authorization": f"Bearer {signed}.{other}"}, 401, "unauthenticated"),
        "403": refused(rig.issuer.bearer("carol"), 403, "forbidden"),
        "429": refused(bob, 429, "rate_limited"),
    }


def _relay(rig: Rig) -> Case:
    agent = Agent(rig, webhooks.REPLIES)
    changes = {"agents": {"invoices": webhooks.policy(agent)}, "limits": {"webhook_queue": 2 * _NOTIFICATIONS}}
    gateway = Gateway(rig, agent, changes)
    # The agent's server doubles as the callers' webhook.
    url = f"{agent.url}/discard"
    requests = webhooks.notifications(gateway, agent, [rig.issuer.bearer()] * 100, url, messages.progress(1))

    def delivered() -> float:
        return gateway.metric("events_total", event="notification_delivered")

    def relay() -> Run:
        began, goal = time.monotonic(), delivered() + _NOTIFICATIONS
        intake = wrk(rig, gateway, requests, count=_NOTIFICATIONS)
        gateway.process.wait_for(lambda: delivered() >= goal, "every delivery", pause=0.1)
        return replace(intake, seconds=time.monotonic() - began)

    return lambda: measure(gateway, relay)
