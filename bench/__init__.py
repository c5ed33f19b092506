"""The benchmark: ratelimitd beside its peers, on loopback. Run it with scripts/bench."""
