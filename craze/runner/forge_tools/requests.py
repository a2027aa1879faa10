"""What can be asked of the forge's shared work. The answers are the commands' JSON."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar, get_args

from craze.errors import UsageError
from protocol.frozen import frozen
from protocol.text import KIB
from protocol.times import Time

A = TypeVar("A")
Status: TypeAlias = Literal["open", "done"]
TEXT_BYTES = 256 * KIB
USUAL_IMPORTANCE = 3


@frozen(kw_only=True)
class Task:
    number: int
    title: str
    description: str
    status: Status
    author: str
    labels: tuple[str, ...]
    url: str
    held_back: bool
    """Its author is not trusted, so its text is left out."""


@frozen(kw_only=True)
class IssueComment:
    author: str
    at: Time
    text: str
    held_back: bool


@frozen(kw_only=True)
class Doc:
    id: str
    title: str
    version: int
    content: str
    url: str


@frozen(kw_only=True)
class Note:
    id: int
    title: str
    content: str
    importance: int
    author: str


@frozen
class Tasks:
    tasks: tuple[Task, ...]


@frozen
class Context:
    task: Task
    comments: tuple[IssueComment, ...]


@frozen
class Docs:
    docs: tuple[Doc, ...]


@frozen
class Notes:
    notes: tuple[Note, ...]


@frozen
class Refused:
    error: str


class Asks(Generic[A]):
    ROUTE: ClassVar[str]
    WRITES: ClassVar[bool] = False


def check_texts(asked: Asks[Any]) -> None:
    """Raises `UsageError`."""
    texts = {name: each for name, each in vars(asked).items() if isinstance(each, str)}
    for name, text in texts.items():
        try:
            size = len(text.encode())
        except UnicodeEncodeError:
            raise UsageError(f"the {name} is not UTF-8 text") from None
        if size > TEXT_BYTES:
            raise UsageError(f"a text is at most {TEXT_BYTES // KIB} KiB")
        if name == "title" and not text.strip():
            raise UsageError("--title needs some text")


@frozen
class ListTasks(Asks[Tasks]):
    ROUTE = "/task/list"
    assigned: bool = False


@frozen
class ReadTask(Asks[Context]):
    ROUTE = "/task/context"
    number: int
    limit: int = 20


@frozen
class CreateTask(Asks[Task]):
    ROUTE, WRITES = "/task/create", True
    title: str
    description: str = ""
    assign: bool = False


@frozen
class UpdateTask(Asks[Task]):
    ROUTE, WRITES = "/task/update", True
    number: int
    status: Status | None = None
    result: str = ""


@frozen
class ListDocs(Asks[Docs]):
    ROUTE = "/doc/list"


@frozen
class CreateDoc(Asks[Doc]):
    ROUTE, WRITES = "/doc/create", True
    title: str
    content: str


@frozen
class UpdateDoc(Asks[Doc]):
    ROUTE, WRITES = "/doc/update", True
    id: str
    expected_version: int
    content: str
    summary: str = ""


@frozen
class ListNotes(Asks[Notes]):
    ROUTE = "/memory/list"


@frozen
class CreateNote(Asks[Note]):
    ROUTE, WRITES = "/memory/create", True
    title: str
    content: str
    importance: int = USUAL_IMPORTANCE


@frozen
class UpdateNote(Asks[Note]):
    ROUTE, WRITES = "/memory/update", True
    id: int
    title: str | None = None
    content: str | None = None
    importance: int | None = None


Request: TypeAlias = (
    ListTasks
    | ReadTask
    | CreateTask
    | UpdateTask
    | ListDocs
    | CreateDoc
    | UpdateDoc
    | ListNotes
    | CreateNote
    | UpdateNote
)
ROUTES: dict[str, type[Request]] = {kind.ROUTE: kind for kind in get_args(Request)}
"""The proxy's whole allowlist."""


def with_texts(asked: Request, change: Callable[[str], str]) -> Request:
    texts: dict[str, Any] = {
        name: change(each) for name, each in vars(asked).items() if isinstance(each, str)
    }
    return replace(asked, **texts)
