"""What all the built-in detectors add: for each MB of text, to small calls and streams, and on near matches."""

import json
import random
import re
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path

from ..harness import loads, messages
from ..harness.loads import KIB, Load
from ..harness.measure import medians, under
from ..harness.messages import ENGLISH, Json, prose
from ..harness.proxies import Gateway
from ..harness.report import Cell, Table
from ..harness.rig import Rig

GUARD: Json = {"detect": ["secret", "card", "iban", "ssn", "email", "phone", "link"], "allow_hosts": ["example.com"]}
_SIZE = 200 * KIB
_CHINESE = "请核对这张发票的总额是否与采购订单一致。如果有任何一行不符。请用电话告诉我们。"
_NEAR_MATCHES = {
    "Cards with a wrong check digit": "4111 1111 1111 1112 ",
    "Starts of IBANs": "DE89 ",
    "Starts of keys": "ghp_",
    "A JWT's header with no end": "eyJ",
    "An email address with no end": "a.",
    "Allowed links": "https://example.com/a ",
}


def run(rig: Rig) -> Iterator[Table]:
    for table in (_texts, _calls, _near_matches):
        with rig.scope() as scoped:
            yield table(scoped)


def _texts(rig: Rig) -> Table:
    rows = _numbers()
    texts = {
        "English": prose(ENGLISH, _SIZE),
        "Chinese": prose(_CHINESE, _SIZE),
        "Code": re.sub(r"(?m)^.*(://|www\.|\w@).*\n", "", _code()),
        "Code with a few links and addresses to mask": _code(),
        "JSON dense with numbers, as text": json.dumps(rows),
    }
    cases = {name: (loads.send({"text": text}), len(text.encode())) for name, text in texts.items()}
    cases["The same, as data"] = (loads.send(messages.invoice(extra=rows)), len(messages.encode(rows)))
    cpu = _costs(rig, {name: load for name, (load, _) in cases.items()})
    table: list[list[Cell]] = [
        [name, cases[name][1] / KIB, off, on, (on - off) * 1e3 / cases[name][1]] for name, (off, on) in cpu.items()
    ]
    return Table("All detectors on text", ["Text", "KiB", "CPU µs without", "CPU µs with", "Added ms per MB"], table)


def _calls(rig: Rig) -> Table:
    cases = {
        "Small call": loads.small(),
        "Chunks, for each event": loads.chunks(),
        "Tokens, for each event": loads.tokens(),
        "100 sentences in one burst": loads.stream(),
        "100 chunks in one burst": loads.chunks(pace=0),
        "100 tokens in one burst": loads.tokens(pace=0),
    }
    cpu = _costs(rig, cases, connections=32)
    rows: list[list[Cell]] = [[name, off, on, (on / off - 1) * 100] for name, (off, on) in cpu.items()]
    return Table("All detectors on calls", ["Load", "CPU µs without", "CPU µs with", "Added %"], rows)


def _near_matches(rig: Rig) -> Table:
    sizes = {"small": _SIZE // 10, "large": _SIZE}
    cases = {
        f"{name}, {size}": loads.send({"text": prose(unit, length)})
        for name, unit in _NEAR_MATCHES.items()
        for size, length in sizes.items()
    }
    added = {name: on - off for name, (off, on) in _costs(rig, cases).items()}
    pairs = {name: (added[f"{name}, small"], added[f"{name}, large"]) for name in _NEAR_MATCHES}
    rows: list[list[Cell]] = [[name, small, large, large / small] for name, (small, large) in pairs.items()]
    return Table("Near matches", ["Text", "Added µs at 20 KiB", "At 200 KiB", "Ratio"], rows)


def _costs(rig: Rig, cases: Mapping[str, Load], connections: int = 4) -> dict[str, tuple[float, float]]:
    """Each load's CPU µs with no guard, and with every detector in both directions."""
    measured = {}
    for name, load in cases.items():
        agent = load.agent(rig)
        for is_guarded in (False, True):
            gateway = Gateway(rig, agent, {"guards": [GUARD]} if is_guarded else {})
            measured[name, is_guarded] = under(rig, gateway, load, connections=connections)
    samples = medians(rig, measured)
    return {name: (samples[name, False].cpu_us, samples[name, True].cpu_us) for name in cases}


def _code() -> str:
    """Python's own, with the few links that it has."""
    folder = Path(sysconfig.get_paths()["stdlib"])
    return "".join((folder / f"{name}.py").read_text() for name in ("argparse", "tarfile", "datetime"))[:_SIZE]


def _numbers() -> list[Json]:
    chance = random.Random(0)
    return [
        {
            "id": chance.randrange(10**6, 10**12),
            "at": chance.randrange(17 * 10**11, 18 * 10**11),
            "amount": round(chance.uniform(1, 99999), 2),
            "scores": [chance.random() for _ in range(4)],
        }
        for _ in range(_SIZE // 160)
    ]
