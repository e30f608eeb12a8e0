"""The gateway's gRPC field tables are those of the official Python SDKs.

`cargo test` compares the tables with descriptors.jsonl, and this compares that file with the SDKs.
"""

import subprocess

from harness.processes import ROOT, SUITE, python

RECORDED = ROOT / "crates/protocol/src/grpc/tests/descriptors.jsonl"


def described(environment: str, module: str) -> list[str]:
    command = [*python(environment, "harness.descriptors"), module]
    return subprocess.run(command, cwd=SUITE, check=True, capture_output=True, text=True).stdout.splitlines()


def test_the_recorded_descriptors_are_those_of_both_sdks():
    sdks = described("current", "a2a.types.a2a_pb2") + described("legacy", "a2a.grpc.a2a_pb2")
    assert RECORDED.read_text().splitlines() == sdks
