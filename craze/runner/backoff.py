"""How long the runner waits between polls. No I/O."""

_GROWTH = 1.5
_SLOWEST = 6
_JITTER = 0.2


def pause(interval: float, quiet_polls: int, retry_after: float, chance: float) -> float:
    """`chance`, from 0 to 1, keeps runners that started together from polling together."""
    slowed = interval * min(_GROWTH ** min(quiet_polls, _SLOWEST), _SLOWEST)
    return max(slowed, retry_after) + slowed * _JITTER * chance
