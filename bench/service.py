"""A running contender, and ratelimitd as one."""

import json
import re
import secrets
import signal
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any

from bench.lab import Lab
from bench.process import LOOPBACK, PATIENCE_SECONDS, Process, VoidRunError, accepts, free_port
from bench.rules import Rule
from bench.stores import Redis

TOKEN = secrets.token_hex(16)
# The body of one `apply` is limited to 8 MiB.
APPLY_BYTES = 8_000_000


@dataclass
class Service:
    process: Process
    port: int
    redis: Redis | None = None

    def connect(self) -> HTTPConnection:
        return HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_SECONDS)


@dataclass(frozen=True)
class Totals:
    """The service's own account of a run, which also sees inside batches."""

    checks: int
    denied: int


class Ratelimitd(Service):
    def __init__(self, lab: Lab, *flags: str, redis: Redis | None = None) -> None:
        self.port, self.grpc_port, self.redis = free_port(), free_port(), redis
        data_dir = lab.folder()
        self.snapshot = data_dir / "counters.snapshot"
        self._lab = lab
        self._flags = [
            f"--listen={LOOPBACK}:{self.port}",
            f"--grpc-listen={LOOPBACK}:{self.grpc_port}",
            f"--data-dir={data_dir}",
            f"--admin-token={TOKEN}",
            "--user-header=X-User",
            *([f"--redis-url={redis.url}"] if redis else []),
            *flags,
            *lab.options.flags,
        ]
        self.start()

    def start(self) -> None:
        self.process = self._lab.spawn(self._lab.options.binary, *self._flags)
        self.process.wait_for(lambda: accepts(self.port) and self._is_ready())

    def stop(self) -> None:
        self.process.stop(signal.SIGTERM)

    def send(self, method: str, path: str, body: bytes | None = None) -> bytes:
        with closing(self.connect()) as connection:
            connection.request(method, path, body, {"Authorization": f"Bearer {TOKEN}"})
            response = connection.getresponse()
            reply = response.read()
        if response.status >= HTTPStatus.MULTIPLE_CHOICES:
            raise VoidRunError(f"{method} {path} answered {response.status}: {reply[:300]!r}")
        return reply

    def call(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        encoded = None if body is None else json.dumps(body).encode()
        return dict(json.loads(self.send(method, path, encoded)))

    def apply(self, bodies: Sequence[bytes]) -> None:
        for body in bodies:
            self.send("POST", "/apply", body)

    def status(self) -> dict[str, Any]:
        return self.call("GET", "/status")

    def counters_held(self) -> int:
        return int(self.status()["counters"]["held"])

    def totals(self) -> Totals:
        """One degraded answer since the start voids the run: it skipped the work being timed."""
        checks = self.status()["checks"]
        if checks["degraded"]:
            raise VoidRunError(f"{checks['degraded']} answers were degraded")
        return Totals(checks["allowed"] + checks["denied"], checks["denied"])

    def checks_sent_to_redis(self) -> float:
        metrics = self.send("GET", "/metrics").decode()
        (total,) = re.findall(r"^ratelimitd_redis_call_checks_sum (\S+)", metrics, re.MULTILINE)
        return float(total)

    def _is_ready(self) -> bool:
        with closing(self.connect()) as connection:
            connection.request("GET", "/readyz")
            ready = connection.getresponse().status == HTTPStatus.OK
        return ready and (self.redis is None or self.status()["counters"]["healthy"])


def apply_bodies(rules: Sequence[Rule]) -> list[bytes]:
    """Spread rules over as few calls as the size limit allows."""
    body = json.dumps({"rules": rules}, separators=(",", ":")).encode()
    if len(body) <= APPLY_BYTES or len(rules) == 1:
        return [body]
    half = len(rules) // 2
    return apply_bodies(rules[:half]) + apply_bodies(rules[half:])
