"""`WebScreen`: what each screen of the browser implements, and what it gets and gives.

A screen follows something in `run`, and calls `changed` when there is news. The connection then
calls `render`, and sends the page the parts that differ. The user's taps come back to `act`.

A screen lasts only while its page is connected and visible, so the next one must be able to take
over. What it needs for that goes in `memory`, which the page keeps.

Templates speak to the page's script through attributes:

- `<form data-act=NAME>` sends its fields and its pressed button as an action, and
  `<button data-act=NAME name=FIELD value=VALUE>` sends that one field.
- On a form, `data-live` also sends it at each change, and `data-clear` empties it once it worked.
- `data-confirm=QUESTION` on a button asks first.
- An element with `data-error` shows its form's refusal. Without one, a toast does.
- `data-draft=KEY` on a text field keeps its text on the device.
- A field with `data-focus` comes into view when it appears, and takes the focus on a desktop.
- `<dialog data-sheet=NAME>` is open while the address has `sheet=NAME`, which a button with
  `data-open=NAME` adds. A button with `data-close` closes it.
- A link with `data-back` goes back in history, if the page came from there.

A field that is already on the page keeps what the user gave it, until the template gives it
another value or another `id`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import field
from urllib.parse import parse_qsl, quote, unquote, urlencode

from markupsafe import Markup

from actors import Latest
from craze.client.machines.machine import Machine
from craze.errors import Failure
from craze.web.listing import SharedListing
from protocol.frozen import frozen


@frozen
class PageAddress:
    """The path and query of the address that a page shows."""

    path: tuple[str, ...] = ()
    query: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, url: str) -> "PageAddress":
        path, _, query = url.partition("?")
        return cls(tuple(unquote(each) for each in path.split("/") if each), dict(parse_qsl(query)))

    @property
    def machine(self) -> str:
        """The machine's name in the config, or `""` for this machine."""
        return self.query.get("machine", "")

    @property
    def session_id(self) -> str:
        """The id in `/s/ID`, which may be a short one."""
        return self.path[1]


def session_url(session_id: str, machine: str = "", page: str = "", **query: str) -> str:
    """The address of a session, or of one of its pages such as `review`."""
    given = urlencode({key: text for key, text in {"machine": machine, **query}.items() if text})
    return f"/s/{quote(session_id, safe='')}{page and '/'}{page}{given and '?'}{given}"


@frozen
class PageAction:
    """Something that the user did: its name, and the fields of its form."""

    name: str
    fields: tuple[tuple[str, str], ...] = ()

    def get(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key == name]


@frozen
class ActionDone:
    """What the page does once an action has worked."""

    toast: str = ""
    go: str = ""
    """An address to show, in place of the present one."""


class Parts(dict[str, str]):
    """A screen's HTML, in named pieces. Only the pieces that changed are sent to the page."""

    def add(self, name: str, html: str) -> Markup:
        """Keep `html` as a part, and return the element that stands for it in its parent."""
        self[name] = html
        return Markup('<div data-part="{}"></div>').format(name)


class WebScreen(ABC):
    title = "craze"
    """The title of the browser's tab."""

    def __init__(
        self, address: PageAddress, listing: SharedListing, memory: dict[str, str]
    ) -> None:
        self.address = address
        """Its query may change while the screen lasts. Its path and machine do not."""
        self.listing = listing
        self.memory = memory
        self.revision = Latest(0)

    @abstractmethod
    async def run(self) -> None:
        """Load and follow what the screen shows. It may return. A `Failure` fills the screen.

        Until the first `changed`, the page shows that it is loading, and actions wait.
        """

    @abstractmethod
    def render(self, parts: Parts) -> str:
        """The screen's HTML. A piece that changes by itself can go through `parts.add`."""

    @abstractmethod
    async def act(self, action: PageAction) -> ActionDone | None:
        """Carry out an action, or raise `Failure`. The screen is rendered again afterwards.

        Each action has a task of its own, and runs to its end even if the page goes away. It runs
        once, however often a bad link makes the page send it.
        """

    def shows_effect_of(self, action: PageAction) -> bool:
        """Whether an action that went to an earlier server is known to have run."""
        return False

    def changed(self) -> None:
        self.revision.publish(self.revision.value + 1)

    def machine_named(self, name: str) -> Machine:
        """Find a machine of the config. A link must not make craze log in to any other host."""
        if (machine := self.listing.machines.get(name)) is None:
            raise Failure(f"the config has no machine {name}")
        return machine


def unknown_action(action: PageAction) -> Failure:
    return Failure(f"this screen has no action {action.name}; reload the page")
