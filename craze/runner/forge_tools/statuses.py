"""A task's status. A forge knows only open and closed, so the other statuses are labels."""

from typing import get_args

from craze.forge.client import Forge
from craze.forge.types import Issue
from craze.runner.forge_tools.requests import Status


def status_of(issue: Issue, label: str) -> Status:
    """`label` is the profile's. The label of a status is that, a colon and the status."""
    if issue.state != "open":
        return "done"
    labelled = [status for status, name in _labels(label).items() if issue.has_label(name)]
    return labelled[-1] if labelled else "open"


async def label_status(forge: Forge, issue: Issue, label: str, status: Status) -> None:
    """Put the status's label on the issue, and take those of the other statuses off."""
    names = _labels(label)
    if (wanted := names.pop(status, "")) and not issue.has_label(wanted):
        await forge.add_label(issue.number, wanted)
    for each in issue.labels:
        if any(map(each.is_named, names.values())):
            await forge.remove_label(issue.number, each)


def _labels(label: str) -> dict[Status, str]:
    return {status: f"{label}:{status}" for status in get_args(Status) if status != "open"}
