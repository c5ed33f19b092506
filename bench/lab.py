"""The setting of one run: its options, a fresh folder, and processes that end with it."""

import itertools
import signal
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from bench.process import Process, accepts

PEERS = Path(__file__).resolve().parent / "peers" / "target"
PEER = PEERS / "release" / "ratelimitd-peers"
THROTTLECRAB = PEERS / "throttlecrab" / "bin" / "throttlecrab-server"


@dataclass(frozen=True)
class Options:
    binary: Path
    flags: Sequence[str]
    seconds: int
    warm_up_seconds: int
    scratch: Path
    """Outlives each run, so that requests are built once."""


class Lab(ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self._numbers = itertools.count()
        self._folder = self.folder()

    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="ratelimitd-bench-")))

    def spawn(
        self, *command: object, user: str | None = None, stop: signal.Signals = signal.SIGKILL
    ) -> Process:
        process = Process(command, self._folder / f"{next(self._numbers)}.log", user)
        self.callback(process.stop, stop)
        return process

    def serve(self, port: int, *command: object) -> Process:
        process = self.spawn(*command)
        process.wait_for(lambda: accepts(port))
        return process
