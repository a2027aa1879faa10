"""Token counts as both of OpenAI's APIs give them: totals that include their details."""

from craze.llm.api.messages import TokenUsage
from protocol.frozen import frozen


@frozen
class TokenDetails:
    SNAKE_CASE = True
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


def usage_of(
    sent: int, of_sent: TokenDetails, received: int, of_received: TokenDetails
) -> TokenUsage:
    read, written = of_sent.cached_tokens, of_sent.cache_write_tokens
    uncached = max(sent - read - written, 0)
    return TokenUsage(uncached, received, of_received.reasoning_tokens, read, written)
