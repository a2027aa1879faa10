"""Measures and cuts text in UTF-8 bytes, always between characters."""

ELLIPSIS = "…"
KIB = 1024
MIB = 1024 * KIB
_MARK_BYTES = len(ELLIPSIS.encode())


def size(text: str) -> int:
    """The length of `text` in UTF-8."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "replace"))


def head(text: str, limit: int) -> str:
    """The first `limit` bytes."""
    if limit <= 0:
        return ""
    return text[:limit].encode("utf-8", "replace")[:limit].decode("utf-8", "ignore")


def tail(text: str, limit: int) -> str:
    """The last `limit` bytes."""
    if limit <= 0:
        return ""
    return text[-limit:].encode("utf-8", "replace")[-limit:].decode("utf-8", "ignore")


def truncate_bytes(text: str, limit: int) -> str:
    """`text` if it fits, else its start and `…`, in `limit` bytes."""
    if size(text) <= limit:
        return text
    return head(text, limit - _MARK_BYTES) + head(ELLIPSIS, limit)


def truncate_start(text: str, limit: int) -> str:
    """`text` if it fits, else `…` and its end, in `limit` bytes."""
    if size(text) <= limit:
        return text
    return head(ELLIPSIS, limit) + tail(text, limit - _MARK_BYTES)
