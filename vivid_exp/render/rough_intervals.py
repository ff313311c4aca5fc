"""Notes for the cases in which benchmarks/simulation.py finds that a 95% interval covers too seldom."""

_ENOUGH = {"items": 50, "rated answers": 100, "seeds": 5}


def rough_interval_notes(count: int | None, of: str) -> list[str]:
    """`count` is how many items, rated answers or seeds an interval rests on."""
    if not count or count >= _ENOUGH[of]:
        return []
    return [f"With fewer than {_ENOUGH[of]} {of}, a 95% interval is rough: it may miss one time in ten."]
