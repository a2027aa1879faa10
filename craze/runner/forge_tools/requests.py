"""The requests for tasks, wiki pages, notes and integrations. `--json` prints their answers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Generic, Literal, TypeAlias, TypeVar, get_args

from craze.errors import UsageError
from protocol.frozen import frozen
from protocol.text import KIB
from protocol.times import Time

A = TypeVar("A")
Status: TypeAlias = Literal["open", "in-progress", "blocked", "review", "done"]
TEXT_BYTES = 256 * KIB
USUAL_IMPORTANCE = 3
WHOLE_REPOSITORY = "repository"
"""The scope of a note that every assignment is given."""


@frozen(kw_only=True)
class ForgeTask:
    number: int
    title: str
    description: str
    status: Status
    author: str
    labels: tuple[str, ...]
    url: str
    held_back: bool
    """Whether its text is left out, because its author is not trusted."""


@frozen(kw_only=True)
class IssueComment:
    id: int
    author: str
    at: Time
    text: str
    held_back: bool


@frozen(kw_only=True)
class TaskCheckpoint:
    id: int
    author: str
    at: Time
    summary: str
    next_steps: tuple[str, ...]
    questions: tuple[str, ...]
    references: tuple[str, ...]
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
    scope: str
    author: str


@frozen
class Tasks:
    tasks: tuple[ForgeTask, ...]


@frozen
class TaskContext:
    task: ForgeTask
    comments: tuple[IssueComment, ...]
    next_cursor: int | None = None
    """What to give as `before` to read the older ones, if there are any."""


@frozen
class TaskCheckpoints:
    checkpoints: tuple[TaskCheckpoint, ...]
    next_cursor: int | None = None


@frozen
class Docs:
    docs: tuple[Doc, ...]


@frozen
class Notes:
    notes: tuple[Note, ...]


@frozen
class Integration:
    name: str
    description: str
    ready: bool
    """Whether the runner's machine has a server of that name."""


@frozen
class Integrations:
    integrations: tuple[Integration, ...]


@frozen
class IntegrationResults:
    integration: str
    text: str


@frozen
class Refused:
    """The body of the proxy's answer to a request that failed."""

    error: str


class ForgeRequest(Generic[A]):
    """The base of every request, with the type of its answer as the parameter."""

    ROUTE: ClassVar[str]
    WRITES: ClassVar[bool] = False


def texts_of(request: ForgeRequest[Any]) -> Iterator[tuple[str, str]]:
    """Each text in a request, with the name of its field."""
    for name, value in vars(request).items():
        values = value if isinstance(value, tuple) else [value]
        yield from ((name, each) for each in values if isinstance(each, str))


def check_texts(request: ForgeRequest[Any]) -> None:
    """Raise `UsageError` for a text that is too long or not UTF-8, or for a blank title."""
    for name, text in texts_of(request):
        try:
            size = len(text.encode())
        except UnicodeEncodeError:
            raise UsageError(f"the {name} is not UTF-8 text") from None
        if size > TEXT_BYTES:
            raise UsageError(f"a text is at most {TEXT_BYTES // KIB} KiB")
        if name == "title" and not text.strip():
            raise UsageError("--title needs some text")


@frozen
class ListTasks(ForgeRequest[Tasks]):
    ROUTE = "/task/list"
    assigned: bool = False
    assigned_to_me: bool = False


@frozen
class ReadTask(ForgeRequest[TaskContext]):
    ROUTE = "/task/context"
    number: int
    limit: int = 20
    before: int | None = None


@frozen
class ListCheckpoints(ForgeRequest[TaskCheckpoints]):
    ROUTE = "/task/checkpoint/list"
    number: int
    limit: int = 20
    before: int | None = None


@frozen
class ProposeCheckpoint(ForgeRequest[TaskCheckpoint]):
    ROUTE, WRITES = "/task/checkpoint/propose", True
    number: int
    summary: str
    next_steps: tuple[str, ...]
    questions: tuple[str, ...] = ()
    references: tuple[str, ...] = ()


@frozen
class CreateTask(ForgeRequest[ForgeTask]):
    ROUTE, WRITES = "/task/create", True
    title: str
    description: str = ""
    assign: bool = False


@frozen
class UpdateTask(ForgeRequest[ForgeTask]):
    ROUTE, WRITES = "/task/update", True
    number: int
    status: Status | None = None
    result: str = ""


@frozen
class ListDocs(ForgeRequest[Docs]):
    ROUTE = "/doc/list"


@frozen
class CreateDoc(ForgeRequest[Doc]):
    ROUTE, WRITES = "/doc/create", True
    title: str
    content: str


@frozen
class UpdateDoc(ForgeRequest[Doc]):
    ROUTE, WRITES = "/doc/update", True
    id: str
    expected_version: int
    content: str
    summary: str = ""


@frozen
class ListNotes(ForgeRequest[Notes]):
    ROUTE = "/memory/list"
    scope: str | None = None


@frozen
class CreateNote(ForgeRequest[Note]):
    ROUTE, WRITES = "/memory/create", True
    title: str
    content: str
    importance: int = USUAL_IMPORTANCE
    scope: str = WHOLE_REPOSITORY


@frozen
class UpdateNote(ForgeRequest[Note]):
    ROUTE, WRITES = "/memory/update", True
    id: int
    title: str | None = None
    content: str | None = None
    importance: int | None = None
    scope: str | None = None


@frozen
class ListIntegrations(ForgeRequest[Integrations]):
    ROUTE = "/integration/list"


@frozen
class SearchIntegration(ForgeRequest[IntegrationResults]):
    ROUTE = "/integration/search"
    integration: str
    query: str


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
    | ListCheckpoints
    | ProposeCheckpoint
    | ListIntegrations
    | SearchIntegration
)
ROUTES: dict[str, type[Request]] = {kind.ROUTE: kind for kind in get_args(Request)}
"""Every request that the proxy accepts, by path."""


def with_texts(request: Request, change: Callable[[str], str]) -> Request:
    """A copy of `request` with `change` applied to each of its text fields."""
    texts: dict[str, Any] = {
        name: change(each) if isinstance(each, str) else tuple(map(change, each))
        for name, each in vars(request).items()
        if isinstance(each, str | tuple)
    }
    return replace(request, **texts)
