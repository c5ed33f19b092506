"""The rule sets that the scenarios enforce."""

from collections.abc import Sequence
from ipaddress import IPv4Address

Rule = dict[str, object]

# High enough that every check passes: a denial is cheaper than a charge.
GENEROUS = 1_000_000_000
WINDOW_SECONDS = 3600
# Checks come from 10.0.0.0/8, so nothing from here on matches them.
UNUSED_ADDRESSES = IPv4Address("100.64.0.0")


def per(subject: str, **fields: object) -> Rule:
    name = subject.partition(":")[0]
    return {"name": name, "subject": subject, "limit": GENEROUS, "window": WINDOW_SECONDS, **fields}


def among_others(count: int) -> Sequence[Rule]:
    """The per-user rule, and near misses of every kind of match up to `count` rules."""
    others = (per("user", name=f"rule-{n}", **_near_miss(n)) for n in range(1, count))
    return [per("user"), *others]


def _near_miss(n: int) -> Rule:
    kinds: list[Rule] = [
        {"paths": f"/orders/archive/{n}"},
        {"paths": f"/orders/{{id}}/report-{n}"},
        {"paths": f"/service-{n}/*"},
        {"methods": "POST", "paths": f"/orders/{n}"},
        {"users": f"customer-{n}"},
        {"ips": str(UNUSED_ADDRESSES + n * 16)},
        {"ips": f"{UNUSED_ADDRESSES + n * 16}/28"},
        {"ips": f"2001:db8:{n >> 16:x}:{n & 0xFFFF:x}::/64"},
        {"api_keys": f"partner-key-{n}"},
        {"attributes": {"plan": f"plan-{n}"}},
        # Shares its path with every check, so that only the attribute rules it out.
        {"paths": "/orders/{id}", "attributes": {"plan": f"plan-{n}"}},
    ]
    exemption = {"except": {"users": f"staff-{n}"}} if n % 7 == 0 else {}
    return {"match": kinds[n % len(kinds)], **exemption}


def block_lists(count: int, entries: int = 100_000) -> Sequence[Rule]:
    """The per-user rule, and `count` lists of addresses that are too scattered to merge."""

    def block(index: int) -> Rule:
        ips = [str(UNUSED_ADDRESSES + 3 * (n * count + index)) for n in range(entries)]
        return {"name": f"list-{index}", "action": "block", "match": {"ips": ips}}

    return [per("user"), *map(block, range(count))]
