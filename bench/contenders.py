"""How each contender is started."""

from collections.abc import Callable, Sequence

from bench import rules
from bench.lab import PEER, THROTTLECRAB, Lab
from bench.process import LOOPBACK, free_port
from bench.rules import Rule
from bench.service import Ratelimitd, Service, apply_bodies
from bench.stores import Redis

PEER_NAMES = ("bare", "textbook", "limitador", "throttlecrab")
# Its default of 10,000 would not hold the 100,000 users, which costs it up to a third of its speed.
LIMITADOR_CACHE = 1_000_000

OnRedis = Callable[[Lab, Redis, Sequence[str], int], Service]
"""Starts a contender on a Redis, with one rule for each subject, all with the given limit."""


def ratelimitd(
    lab: Lab, rule_set: Sequence[Rule], *flags: str, redis: Redis | None = None
) -> Ratelimitd:
    service = Ratelimitd(lab, *flags, redis=redis)
    service.apply(apply_bodies(rule_set))
    return service


def bare(lab: Lab) -> Service:
    return _peer(lab, None, "bare")


def throttlecrab(lab: Lab) -> Service:
    port = free_port()
    flags = ("--http", f"--http-host={LOOPBACK}", f"--http-port={port}", "--log-level=warn")
    return Service(lab.serve(port, THROTTLECRAB, *flags), port)


def _ratelimitd_on_redis(lab: Lab, redis: Redis, subjects: Sequence[str], limit: int) -> Service:
    return ratelimitd(lab, [rules.per(subject, limit=limit) for subject in subjects], redis=redis)


def _peer_on_redis(*command: str) -> OnRedis:
    def start(lab: Lab, redis: Redis, subjects: Sequence[str], limit: int) -> Service:
        quota = (f"--limit={limit}", f"--window-seconds={rules.WINDOW_SECONDS}")
        scope = (f"--redis-url={redis.url}", f"--subjects={','.join(subjects)}")
        return _peer(lab, redis, *command, *scope, *quota)

    return start


def _peer(lab: Lab, redis: Redis | None, *command: str) -> Service:
    port = free_port()
    return Service(lab.serve(port, PEER, *command, f"--listen={LOOPBACK}:{port}"), port, redis)


ON_REDIS: dict[str, OnRedis] = {
    "ratelimitd": _ratelimitd_on_redis,
    "textbook": _peer_on_redis("textbook"),
    "limitador": _peer_on_redis("limitador"),
    "limitador-cached": _peer_on_redis("limitador", f"--cache={LIMITADOR_CACHE}"),
}
