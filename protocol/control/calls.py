"""The base classes of every method. A method is the dataclass of its params."""

from typing import Any, ClassVar, Generic, TypeVar, get_args

from protocol.codec import member
from protocol.frozen import frozen
from protocol.patterns import lazy_pattern

R = TypeVar("R", covariant=True)
_COMMAND_ID = lazy_pattern(r"[1-9][0-9]{0,19}")


@frozen
class Empty:
    """The result `{}`."""


@frozen
class Call(Generic[R]):
    """The params of a method that answers with an `R`."""

    METHOD: ClassVar[str]

    def fault(self) -> str | None:
        """What is wrong with params that have the right types, if anything."""
        return None

    @classmethod
    def result_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


@frozen(kw_only=True)
class SessionCall(Call[R]):
    """Addressed to one session. The client fills in the id."""

    session_id: str = member("", required=True)


@frozen(kw_only=True)
class Command(SessionCall[R]):
    """Changes the session, at most once for each command id. The client fills in the id."""

    command_id: str = member("", required=True)

    def fault(self) -> str | None:
        if _COMMAND_ID.fullmatch(self.command_id) and int(self.command_id) < 2**64:
            return None
        return "commandId must be a positive integer, as a string"
