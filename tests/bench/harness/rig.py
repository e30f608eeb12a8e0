"""What one suite runs in: a folder, two cores, and the processes that it has started."""

import contextlib
import itertools
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from .process import Process
from .tokens import Issuer

# Below the range that Linux gives to outgoing connections, so that a load cannot take one.
_PORTS = itertools.cycle(range(24000, 28000))
_NAMES = itertools.count()


@dataclass(frozen=True)
class Rig:
    binary: Path
    root: Path
    issuer: Issuer
    proxy_core: int
    load_core: int
    rounds: int
    seconds: float
    tasks: int
    baseline: Path | None
    _stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    @contextlib.contextmanager
    def scope(self) -> Iterator["Rig"]:
        """A rig whose processes are stopped at the end of the block."""
        with contextlib.ExitStack() as stack:
            yield replace(self, _stack=stack)

    def path(self, name: str) -> Path:
        return self.root / f"{next(_NAMES)}-{name}"

    def folder(self, name: str) -> Path:
        folder = self.path(name)
        folder.mkdir()
        return folder

    def start(self, command: Sequence[object], log: Path, *, measured: bool = False) -> Process:
        """The proxy under test has a core to itself. All else shares the other."""
        process = Process(command, self.proxy_core if measured else self.load_core, log)
        self._stack.callback(process.stop)
        return process


def free_port() -> int:
    while True:
        port = next(_PORTS)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
