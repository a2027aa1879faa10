"""What each command prints with `--json`, from which `docs/schemas/commands.json` is made.

An entry describes one line of output. It is a type, a `Shape`, a list of one entry for an array,
or a tuple of entries for a choice.
"""

from typing import Literal

from craze.cli.commands import events, race, review, routine, sandbox, service, trust, usage, web
from craze.cli.commands.auth.command import ListedCredential
from craze.cli.commands.import_ import AgentConversation
from craze.cli.commands.prompt import json_output
from craze.cli.session_command import CommandFailed, SessionOutcome
from craze.client.follow.results import Receipt, Result, ResultJson
from craze.fleet.asks.inbox import ReadFailure
from craze.fleet.details import SessionDetails
from craze.fleet.doctor.run_checks import CheckOutcome
from craze.fleet.doctor.storage import DiskUsage
from craze.fleet.events.changes import Collided, Published, ResultStored, StatusChange
from craze.fleet.search.query import Page
from craze.forge.ci_rules import ForwardedCiEvent
from craze.runner.forge_tools import requests as forge
from craze.runner.status import RunnerStatus
from craze.store.fleet_events import SessionDeleted
from craze.store.message_rules import InboxMessage, Topic
from craze.store.routines import Routine
from craze.tasks.comment_places import PlacedComment
from craze.tasks.comments import SentComments
from craze.tasks.land import LandResult, SessionLanded
from craze.tasks.pull_request import PullResult
from craze.tasks.session_diff import SessionDiff
from craze.tasks.sync import SyncResult
from craze.tasks.trial import TrialResult
from protocol.control import hub
from protocol.control.asks import Answer, AskBody
from protocol.control.errors import ErrorData
from protocol.control.snapshot import Entry
from protocol.control.workspace import Rewound


class Shape:
    """An object with the members of `classes`, at times those of `maybe`, and those given."""

    def __init__(self, *classes, maybe=(), optional=(), **members):
        self.classes, self.maybe, self.optional, self.members = classes, maybe, optional, members


def _strings(*names):
    return dict.fromkeys(names, str)


def _subclasses(kind):
    return tuple(each for sub in kind.__subclasses__() for each in (sub, *_subclasses(sub)))


_REFUSED = Shape(error=Shape(code=int, message=str, data=ErrorData))
_DETAILED = [Shape(SessionDetails, maybe=[hub.RosterRow])]
_MACHINE_FAILED = Shape(machine=str, error=Shape(message=str))
_ON_A_MACHINE = (
    Shape(hub.Roster, machine=str),
    Shape(hub.Saved, machine=str),
    Shape(machine=str, sessions=_DETAILED),
    _MACHINE_FAILED,
)
_LISTED_ON_A_MACHINE = Shape(maybe=[hub.Roster], machine=str, sessions=_DETAILED)
_LISTED = (
    Shape(maybe=[hub.Roster], sessions=_DETAILED),
    Shape(machines=[(_LISTED_ON_A_MACHINE, _MACHINE_FAILED)]),
)
_ASK = Shape(
    AskBody,
    **_strings("machine", "session", "short", "title", "provider", "workspace"),
    **_strings("id", "kind", "summary", "openedAt", "answer"),
    truncated=bool,
)
_CHANGED = _strings("id", "name", "status")
_ROUTINE = Shape(Routine, nextAt=str | None, runs=[routine.ListedRun])
_ROUTINES = Shape(routines=[_ROUTINE])
_DEVICES = Shape(devices=[web.ListedDevice])
_CAP = Shape(used=float, limit=float)

OUTPUTS = {
    "new": (Result, Receipt, hub.Created, CommandFailed, _REFUSED, hub.Reopened),
    "fork": (Result, Receipt, CommandFailed),
    "import": AgentConversation,
    "prompt": _subclasses(json_output.JsonLine),
    "send": (Result, Receipt, CommandFailed),
    "type": (Shape(ResultJson, status=Literal["interjected"]), Receipt, CommandFailed),
    "wait": (Result, CommandFailed),
    "result": (Result, CommandFailed),
    "race": (race.RaceResult, CommandFailed),
    "cancel": (SessionOutcome, CommandFailed),
    "stop": (SessionOutcome, CommandFailed),
    "recover": SessionOutcome,
    "routine add": _ROUTINE,
    "routine list": _ROUTINES,
    "routine status": (_ROUTINE, _ROUTINES),
    "routine run": routine.ListedRun,
    "routine pause": _ROUTINE,
    "routine resume": _ROUTINE,
    "routine rm": Shape(status=Literal["removed"], name=str),
    "ps": (hub.Roster, hub.Saved, Shape(sessions=_DETAILED), Shape(machines=[_ON_A_MACHINE])),
    "ls": _LISTED,
    "list": _LISTED,
    "asks": Shape(asks=[_ASK], errors=[ReadFailure]),
    "answer": Shape(**_strings("session", "id", "kind", "outcome"), answer=Answer),
    "logs": Shape(Entry, locator=str),
    "info": Shape(
        SessionDetails,
        unsent=[Shape(text=str, why=str)],
        journals=[str],
        prompt=str,
        after=[str],
        optional=["prompt", "after"],
    ),
    "usage": Shape(
        total=usage.UsageFigures,
        days=[Shape(usage.UsageFigures, day=str)],
        providers=[Shape(usage.UsageFigures, provider=str)],
        repositories=[Shape(usage.UsageFigures, repository=str)],
        dailyCap=Shape(cost=_CAP, tokens=_CAP, optional=["cost", "tokens"]),
    ),
    "search": Page,
    "events": (
        StatusChange,
        ResultStored,
        Published,
        Collided,
        SessionLanded,
        SessionDeleted,
        ForwardedCiEvent,
    ),
    "events following": events.ListedRules,
    "diff": (SessionDiff, CommandFailed),
    "review": (PlacedComment, review.RemovedComments, SentComments, CommandFailed),
    "rewind": (Rewound, CommandFailed),
    "sync": (SyncResult, CommandFailed),
    "land": (LandResult, TrialResult, CommandFailed),
    "pr": (PullResult, CommandFailed),
    "update": SessionDetails,
    "status": Shape(id=str, summary=str),
    "delete": Shape(**_CHANGED),
    "restore": Shape(**_CHANGED),
    "purge": Shape(**_CHANGED, removed=[str]),
    "msg send": Shape(InboxMessage, wakes=bool, reason=str),
    "msg inbox": InboxMessage,
    "msg pub": InboxMessage,
    "msg sub": InboxMessage,
    "msg ack": Shape(stream=str, acknowledged=int),
    "msg topics": Shape(topics=[Topic]),
    "notify": Shape(delivered=bool, reason=str),
    "runner status": RunnerStatus,
    "task list": forge.Tasks,
    "task context": forge.TaskContext,
    "task create": forge.ForgeTask,
    "task update": forge.ForgeTask,
    "task checkpoint propose": forge.TaskCheckpoint,
    "task checkpoint list": forge.TaskCheckpoints,
    "doc list": forge.Docs,
    "doc create": forge.Doc,
    "doc update": forge.Doc,
    "memory list": forge.Notes,
    "memory create": forge.Note,
    "memory update": forge.Note,
    "integration list": forge.Integrations,
    "integration search": forge.IntegrationResults,
    "providers": (Shape(providers=[hub.ProviderOption]), hub.CreateOptions),
    "auth list": Shape(providers=[ListedCredential]),
    "trust": Shape(folders=[trust.FolderTrust]),
    "sandbox explain": (sandbox.ExplainedAccess, sandbox.ExplainedPolicy),
    "sandbox watch": sandbox.DeniedConnection,
    "service install": service.ServiceChange,
    "service uninstall": service.ServiceChange,
    "web pair": web.PairingLink,
    "web devices": _DEVICES,
    "web revoke": _DEVICES,
    "doctor": Shape(
        ok=bool, version=str, checks=[CheckOutcome], disk_measured=bool, disk=[DiskUsage]
    ),
    "version": Shape(version=str),
}

NO_REPORT = {
    "takes over the terminal": ("sessions", "attach", "open", "frame"),
    "serves until it is stopped": (
        "serve",
        "hub",
        "bridge",
        "acp",
        "mcp",
        "web",
        "runner start",
    ),
    "answers only another craze": ("transfer", "job"),
    "prints text for a person or a shell": ("help", "completion", "runner invite"),
    "only changes a setting, and its exit code says whether it did": (
        *("auth login", "auth logout", "forge connect", "runner connect"),
        *("events follow", "events unfollow", "service start"),
    ),
}
"""The commands that have no `--json`, by the reason."""
