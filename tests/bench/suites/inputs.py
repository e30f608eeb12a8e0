"""Other scripts, hidden characters, deep and wide JSON, long histories and 10 MiB bodies; whether cost is linear."""

import base64
import json
import random
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..harness import dialects, loads, messages, tasks
from ..harness.agent import Agent, Reply
from ..harness.client import drive
from ..harness.generators import wrk_command
from ..harness.loads import KIB, MIB, Load
from ..harness.measure import Case, Sample, medians, steady, through_gateway
from ..harness.messages import COMPLETED, CONTEXT, ENGLISH, MIXED, TASK, Json, prose
from ..harness.process import Failure
from ..harness.proxies import Gateway, Proxy
from ..harness.report import Cell, Table
from ..harness.rig import Rig
from .guards import GUARD

# Persian needs its zero-width non-joiners, and emoji their joiners and selectors, so each must be judged.
_PERSIAN = "می\u200cخواهم مبلغ\u200cهای این صورت\u200cحساب را با سفارش خرید مقایسه کنید. "  # noqa: RUF001
_EMOJI = (
    "Thanks \U0001f469\u200d\U0001f4bb \u2764\ufe0f \U0001f44d\U0001f3fd 1\ufe0f\u20e3 \U0001f1ef\U0001f1f5 \U0001f389 "
)
_HIDDEN = "p\u200ba\u202ey\U000e0041 t\u2060h\ufeffi\U000e0042s\u200b "
_PACE, _HISTORY = 1000, 500


def run(rig: Rig) -> Iterator[Table]:
    for table in (_kinds, _linearity, _histories, _huge, _neighbours):
        with rig.scope() as scoped:
            yield table(scoped)


def _kinds(rig: Rig) -> Table:
    kinds = {
        "English": _text(ENGLISH, 64 * KIB),
        "Mixed scripts": _text(MIXED, 64 * KIB),
        "Persian": _text(_PERSIAN, 64 * KIB),
        "Emoji": _text(_EMOJI, 64 * KIB),
        "Dense with hidden characters": _text(_HIDDEN, 64 * KIB),
        "Mixed scripts in \\u escapes": loads.send({"text": prose(MIXED, 42 * KIB)}, escaped=True),
        "JSON 50 levels deep": _deep(215),
        "JSON with 5,000 keys": _keys(5000),
    }
    samples = medians(rig, {name: through_gateway(rig, load) for name, load in kinds.items()})
    rows: list[list[Cell]] = [
        [name, len(kinds[name].request.body) / KIB, sample.cpu_us, sample.cpu_us / samples["English"].cpu_us]
        for name, sample in samples.items()
    ]
    return Table("Kinds of input", ["Message", "KiB", "CPU µs per call", "Against English"], rows)


def _linearity(rig: Rig) -> Table:
    """The smaller size is large enough to outweigh a call's fixed cost, which would flatter the ratio."""
    shapes: dict[str, tuple[Callable[[int], Load], int]] = {
        "Bytes of text": (lambda size: _text(MIXED, size), 200_000),
        "Bytes dense with hidden characters": (lambda size: _text(_HIDDEN, size), 20_000),
        "Keys in one object": (_keys, 5000),
        "Values 50 levels deep": (_deep, 215),
        "Parts of one message": (lambda count: loads.send(*[{"text": ENGLISH}] * count), 500),
        "Rows under a schema": (lambda count: loads.send(lines=count), 640),
        "Chunks of one artifact": (_chunks, 200),
        "Events": (loads.stream, 200),
    }
    cases = {
        (name, times): through_gateway(rig, make(size * times), connections=4)
        for name, (make, size) in shapes.items()
        for times in (1, 10)
    }
    cpu = {key: sample.cpu_us for key, sample in medians(rig, cases).items()}
    rows: list[list[Cell]] = [
        [name, size, cpu[name, 1], cpu[name, 10], cpu[name, 10] / cpu[name, 1]] for name, (_, size) in shapes.items()
    ]
    return Table("Ten times the input", ["What grows", "From", "CPU µs", "CPU µs at ten times", "Ratio"], rows)


def _histories(rig: Rig) -> Table:
    policies: dict[str, Json] = {"Nothing more": {}, "All detectors": {"guards": [GUARD]}}
    lengths = (_HISTORY, 10 * _HISTORY)
    cases = {(name, length): _get(rig, length, changes) for name, changes in policies.items() for length in lengths}
    cpu = {key: sample.cpu_us for key, sample in medians(rig, cases).items()}
    pairs = {name: [cpu[name, length] for length in lengths] for name in policies}
    rows: list[list[Cell]] = [[name, short, long, long / short] for name, (short, long) in pairs.items()]
    return Table(
        "A get of a long history", ["With", *(f"CPU µs, {length:,} messages" for length in lengths), "Ratio"], rows
    )


def _get(rig: Rig, length: int, changes: Json) -> Case:
    """A task whose history has a model's answer word by word, as some frameworks keep it."""
    said = [messages.token(step, loads.WORDS[step % len(loads.WORDS)]) for step in range(length)]
    history = [it["statusUpdate"]["status"]["message"] | {"taskId": TASK, "contextId": CONTEXT} for it in said]
    task = messages.encode(messages.task() | {"history": history}).replace(messages.FRESH.encode(), b"0" * 32)
    agent = Agent(rig, {"= /message:send": Reply(b'{"task":%s}' % task), "~ ^/tasks/": Reply(task)})
    gateway = Gateway(rig, agent, changes | {"agents": {"invoices": {"expose": ["history"]}}})
    alice = rig.issuer.bearer()
    sealed = json.loads(dialects.rest().request.showing(alice).ask(gateway))["task"]["id"]
    return steady(
        rig, gateway, replace(tasks.get(sealed), marker=b"messageId", repeats=length).showing(alice), connections=4
    )


def _huge(rig: Rig) -> Table:
    content = base64.b64encode(random.Random(0).randbytes(10 * MIB)).decode()
    bodies = {
        "Mixed-script text": _text(MIXED, 10 * MIB),
        "Text dense with hidden characters": _text(_HIDDEN, 10 * MIB),
        "A file": loads.send({"raw": content, "mediaType": "application/pdf", "filename": "scan.pdf"}),
    }
    cases: dict[str, Case] = {}
    growth = {}
    for name, load in bodies.items():
        gateway, alice = Gateway(rig, load.agent(rig)), rig.issuer.bearer()
        loads.small().request.showing(alice).ask(gateway)
        idle = gateway.process.memory()
        cases[name] = steady(rig, gateway, load.request.showing(alice), connections=1, count=4)
        growth[name] = gateway.process.peak_memory() - idle
    rows: list[list[Cell]] = []
    for name, sample in medians(rig, cases).items():
        size = len(bodies[name].request.body)
        rows.append([name, size / MIB, sample.cpu_us / 1e3, growth[name] / MIB, growth[name] / size])
    return Table("10 MiB messages", ["Message", "Body MiB", "CPU ms", "Peak memory MiB", "Against the body"], rows)


def _neighbours(rig: Rig) -> Table:
    huge, alice = _text(MIXED, 10 * MIB), rig.issuer.bearer()
    agent, small = huge.agent(rig), loads.small().request.showing(alice)
    gateway, direct = Gateway(rig, agent), Proxy(agent.process, agent.port, "/rpc")
    command = wrk_command(rig, gateway, [huge.request.showing(rig.issuer.bearer("bob"))], rig.seconds + 60, 1)

    def paced(target: Proxy) -> Sample:
        return Sample(0, _PACE, drive(target, small, rig.seconds, _PACE).p99 * 1e3)

    def beside(target: Proxy) -> Sample:
        with rig.scope() as scoped:
            before = gateway.outcomes()
            neighbour = scoped.start(command, rig.path("wrk.log"))
            neighbour.wait_for(lambda: gateway.outcomes()["allow"] > before["allow"], "a 10 MiB call", pause=0.05)
            sample = paced(target)
            if set(counted := gateway.outcomes() - before) != {"allow"}:
                raise Failure(f"not every call was allowed: {dict(counted)}")
        gateway.process.settled_cpu()
        return sample

    cases = {
        "Alone": lambda: paced(gateway),
        "Beside 10 MiB messages, sent one after another": lambda: beside(gateway),
        # The agent and the callers carry those messages too, on one core.
        "Beside them, but straight to the agent": lambda: beside(direct),
    }
    samples = medians(rig, cases)
    rows: list[list[Cell]] = [[name, sample.p99_ms] for name, sample in samples.items()]
    return Table("Small calls that share a core", [f"{_PACE:,} small calls a second", "p99 ms"], rows)


def _text(sentence: str, size: int) -> Load:
    return loads.send({"text": prose(sentence, size)})


def _keys(count: int) -> Load:
    return loads.send(messages.invoice(extra={f"k{number:06}": number % 100 for number in range(count)}))


def _deep(count: int) -> Load:
    return loads.send(messages.invoice(extra=[_nested(50)] * count))


def _nested(depth: int) -> Json:
    return {"a": _nested(depth - 1) if depth > 1 else 1}


def _chunks(count: int) -> Load:
    """JSON text, which the gateway must hold until it is whole."""
    text = messages.encode(messages.verdict(count)["parts"][0]["data"]).decode()
    pieces = [text[len(text) * at // count : len(text) * (at + 1) // count] for at in range(count)]
    updates = [
        {
            "taskId": TASK,
            "contextId": CONTEXT,
            "artifact": {"artifactId": "verdict-1", "name": "verdict", "parts": [{"text": piece}]},
            "append": at > 0,
            "lastChunk": at == count - 1,
        }
        for at, piece in enumerate(pieces)
    ]
    load = loads.streamed(*({"artifactUpdate": update} for update in updates), messages.progress(1, COMPLETED))
    return replace(load, request=replace(load.request, marker=b"quantity", repeats=count))
