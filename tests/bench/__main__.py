"""Measures the gateway on loopback, and prints Markdown tables. Compare figures only within one run."""

import argparse
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from .harness.chart import bar_chart
from .harness.process import Failure
from .harness.report import Table
from .harness.rig import Rig
from .harness.tokens import Issuer
from .suites import (
    audit,
    bindings,
    compare,
    conditions,
    credentials,
    features,
    guards,
    inputs,
    matrix,
    operations,
    overload,
    peers,
    profile,
    resources,
    scale,
    soak,
    translation,
)

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Suite:
    run: Callable[[Rig], Iterator[Table]]
    rounds: int = 3
    seconds: int = 1


SUITES = {
    "peers": Suite(peers.run, rounds=3, seconds=2),
    "bindings": Suite(bindings.run),
    "translation": Suite(translation.run, rounds=5),
    "conditions": Suite(conditions.run, rounds=9),
    "credentials": Suite(credentials.run),
    "operations": Suite(operations.run),
    "matrix": Suite(matrix.run),
    "features": Suite(features.run),
    "inputs": Suite(inputs.run),
    "guards": Suite(guards.run, rounds=5),
    "scale": Suite(scale.run),
    "resources": Suite(resources.run),
    "overload": Suite(overload.run),
    "audit": Suite(audit.run),
    "compare": Suite(compare.run, rounds=9),
    "profile": Suite(profile.run, seconds=8),
    "soak": Suite(soak.run, rounds=10, seconds=60),
}
ON_REQUEST = ("compare", "profile", "soak")


def main() -> None:
    options = parse_arguments()
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("The benchmark needs two cores.")
    binary = options.binary.resolve() if options.binary else build()
    baseline = options.baseline and options.baseline.resolve()
    *_, load_core, proxy_core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {load_core})
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    results: dict[str, list[Table]] = {}
    failed = []
    for name, suite in chosen(options).items():
        # Not the system's temporary folder, which may be in memory.
        (ROOT / "target/bench").mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=ROOT / "target/bench"))
        rounds, seconds = options.rounds or suite.rounds, options.seconds or suite.seconds
        rig = Rig(binary, folder, Issuer(folder), proxy_core, load_core, rounds, seconds, options.tasks, baseline)
        if not run_suite(name, suite, rig, results.setdefault(name, [])):
            failed.append(name)

    if options.json:
        tables = {name: [asdict(table) for table in tables] for name, tables in results.items()}
        options.json.write_text(json.dumps(tables, indent=1, ensure_ascii=False) + "\n")
    if options.chart and results.get("peers"):
        options.chart.write_text(bar_chart(results["peers"][0], len(peers.CONTENDERS)))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {name:12} {sys.modules[suite.run.__module__].__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        "tests/bench/run",
        description=__doc__,
        epilog=f"suites:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="default: all but compare, profile and soak")
    add("--rounds", type=int, metavar="N", help="default: 3 to 10, by the suite")
    add("--seconds", type=int, metavar="S", help="length of a round; default: 2 for peers, 60 for soak, otherwise 1")
    add("--binary", type=Path, metavar="PATH", help="measure this, and build nothing")
    add("--baseline", type=Path, metavar="PATH", help="the other binary, for compare")
    add("--json", type=Path, metavar="FILE", help="also write the tables as JSON")
    add("--chart", type=Path, metavar="FILE", help="also draw the peers' table as SVG")
    add("--tasks", type=int, default=5_000_000, metavar="N", help="tasks that scale indexes; default: 5,000,000")
    holds = [f"{load}:{contender}".lower() for load in peers.LOADS for contender in peers.CONTENDERS]
    add(
        "--hold",
        choices=holds,
        metavar="LOAD:PROXY",
        help="for a profiler: print the pid, then run one load for 30 s or --seconds, as in small:a2a-gate",
    )
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    return options


def chosen(options: argparse.Namespace) -> dict[str, Suite]:
    if options.hold:
        names = {name.lower(): name for name in (*peers.LOADS, *peers.CONTENDERS)}
        load, contender = (names[word] for word in options.hold.split(":"))
        return {"hold": Suite(lambda rig: peers.hold(rig, load, contender), seconds=30)}
    return {name: SUITES[name] for name in options.suites or SUITES if options.suites or name not in ON_REQUEST}


def build() -> Path:
    """The profile that `cargo install` uses, with no flags of the user's."""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("RUSTFLAGS")}
    command = ["cargo", "build", "--release", "--locked", "--package=a2a-gate", "--target-dir=target"]
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    return ROOT / "target/release/a2a-gate"


def run_suite(name: str, suite: Suite, rig: Rig, tables: list[Table]) -> bool:
    """A suite that fails leaves its files, and does not stop the others."""
    began = time.monotonic()
    print(f"## {name}\n", flush=True)
    try:
        with rig.scope() as scoped:
            for table in suite.run(scoped):
                tables.append(table)
                print(table.markdown(), flush=True)
    except (Failure, OSError) as failure:
        print(f"FAILED {name}: {failure}\nIts files are in {rig.root}", file=sys.stderr)
        return False
    shutil.rmtree(rig.root)
    print(f"{name} took {time.monotonic() - began:.0f} s\n", file=sys.stderr)
    return True


if __name__ == "__main__":
    main()
