"""A light, steady load on a fleet, which remembers what it was promised."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import httpx

from harness.callers import rpc, saying
from harness.events import unsealed
from harness.fleet import Fleet
from harness.processes import eventually

SUBJECTS = ["alice", "bob", "carol"]
MAX_ROUNDS = 480  # Within one webhook's share of `limits.webhook_queue`.


class Load:
    """Each subject, by turns on each gateway, starts a task, asks for a neighbour's, and is sent a notification.

    The load posts the notifications itself, to relay URLs that a real agent was given, because the
    SDKs do not say which of theirs were acknowledged.
    """

    def __init__(self, fleet: Fleet, webhook: str) -> None:
        self.fleet = fleet
        self.shown: dict[str, list[str]] = {subject: [] for subject in SUBJECTS}
        self.acknowledged: dict[str, list[int]] = {subject: [] for subject in SUBJECTS}
        self.leaked: list[str] = []
        self.refused = 0
        self._relays = {subject: self._register(subject, f"{webhook}/{subject}") for subject in SUBJECTS}
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(len(SUBJECTS))

    def __enter__(self) -> Self:
        self._workers = [self._pool.submit(self._work, subject) for subject in SUBJECTS]
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        for worker in self._workers:
            worker.result()

    def go_on(self, tasks: int = 10) -> None:
        """Returns once every subject has started so many more tasks."""
        goals = {subject: len(shown) + tasks for subject, shown in self.shown.items()}
        eventually(lambda: all(len(self.shown[subject]) >= goal for subject, goal in goals.items()), "calls go on")

    def _register(self, subject: str, webhook: str) -> tuple[str, str, str]:
        """A paused task with a webhook: the relay's path, and the task and context as the agent knows them."""
        params = saying("ask", taskPushNotificationConfig={"url": webhook})
        task = self.fleet.call(0, subject, "SendMessage", params).json()["result"]["task"]
        query = {"taskId": unsealed(task["id"])}
        answers = [
            rpc(self.fleet.http, f"{replica.url}/rpc", "ListTaskPushNotificationConfigs", query, {}).json()
            for replica in self.fleet.replicas
        ]
        [config] = [config for answer in answers for config in answer.get("result", {}).get("configs", [])]
        return httpx.URL(config["url"]).path, unsealed(task["id"]), unsealed(task["contextId"])

    def _work(self, subject: str) -> None:
        for number in itertools.takewhile(lambda _: not self._stop.wait(0.05), range(MAX_ROUNDS)):
            for step in (self._start_task, self._pry, self._notify):
                with suppress(httpx.TransportError):
                    step(number % 2, subject, number)

    def _start_task(self, gateway: int, subject: str, _number: int) -> None:
        if result := self.fleet.call(gateway, subject, "SendMessage", saying(subject)).json().get("result"):
            self.shown[subject].append(result["task"]["id"])

    def _pry(self, gateway: int, subject: str, _number: int) -> None:
        for task in self.shown[SUBJECTS[SUBJECTS.index(subject) - 1]][-1:]:
            if "result" in self.fleet.call(gateway, subject, "GetTask", {"id": task}).json():
                self.leaked.append(task)
            else:
                self.refused += 1

    def _notify(self, gateway: int, subject: str, number: int) -> None:
        path, task, context = self._relays[subject]
        artifact = {"artifactId": str(number), "parts": [{"text": str(number)}]}
        event = {"artifactUpdate": {"taskId": task, "contextId": context, "artifact": artifact, "lastChunk": True}}
        if self.fleet.http.post(self.fleet.gateways[gateway].url + path, json=event).is_success:
            self.acknowledged[subject].append(number)
