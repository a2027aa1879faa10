"""Which of an agent's totals go on after a load, with no word of that before its first turn."""

from craze.agents.provider import Kind
from protocol.frozen import frozen


@frozen
class Counting:
    keeps_tokens: bool = False
    keeps_cost: bool = False


_BY_KIND: dict[Kind, Counting] = {
    "acp": Counting(keeps_cost=True),
    "claude-cli": Counting(keeps_cost=True),
    "codex-cli": Counting(keeps_tokens=True),
}


def counting_of(kind: Kind) -> Counting:
    return _BY_KIND.get(kind, Counting())
