"""A caller's webhook endpoint."""

import json
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler

from harness.events import Event
from harness.local import LocalServer
from harness.processes import eventually


@dataclass
class Notification:
    path: str
    headers: Message
    event: Event


class Receiver(LocalServer):
    def __init__(self) -> None:
        super().__init__(Handler)
        self.received: list[Notification] = []
        self.accepting = True

    def at(self, path: str) -> list[Notification]:
        return [notification for notification in self.received if notification.path == path]

    def until(self, path: str, state: str) -> list[Notification]:
        eventually(lambda: any(seen.event.state == state for seen in self.at(path)), f"{path} hears of {state}")
        return self.at(path)


class Handler(BaseHTTPRequestHandler):
    server: Receiver

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        accepting = self.server.accepting
        if accepting:
            self.server.received.append(Notification(self.path, self.headers, Event.read(body)))
        self.send_response(204 if accepting else 503)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        """Keeps each request out of a failed test's output."""
