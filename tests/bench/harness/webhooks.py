"""Running tasks with webhooks, and the notifications that their agent would send."""

import json
from collections.abc import Sequence
from urllib.parse import urlsplit

from . import loads, messages
from .agent import Agent, Reply
from .messages import FRESH, Json, encode
from .proxies import Gateway
from .request import Request

# The agent notes each request, since that is where it is told its relay URL.
REPLIES = {"= /message:send": Reply(encode(messages.started()), reads=True, logs=True)}


def policy(receiver: Agent) -> Json:
    return {"webhooks": {"allow": [receiver.url]}}


def notifications(
    gateway: Gateway, agent: Agent, credentials: Sequence[dict[str, str]], url: str, update: Json
) -> list[Request]:
    """The `update` for a new task of each credential, with its webhook at `url`."""
    configuration = {"returnImmediately": True, "taskPushNotificationConfig": {"url": url}}
    body = encode({"message": messages.message(), "configuration": configuration})
    for credential in credentials:
        Request("/message:send", body, loads.HEADERS | credential, marker=b"WORKING").ask(gateway)
    gateway.process.wait_for(lambda: agent.bodies.read_bytes().count(b"\n") == len(credentials), "the agent's log")

    requests = []
    for line in agent.bodies.read_text().splitlines():
        fresh, received = line.split(" ", 1)
        relay = urlsplit(json.loads(received)["configuration"]["taskPushNotificationConfig"]["url"]).path
        event = encode(update).replace(FRESH.encode(), fresh.encode())
        headers = {"Content-Type": "application/json"}
        requests.append(Request(relay, event, headers, absolute=True, status=204, repeats=0, sealed=False))
    return requests
