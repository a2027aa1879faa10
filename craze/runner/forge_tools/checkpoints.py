"""A task's checkpoints: comments that say how far the work is, for whoever goes on with it.

A checkpoint is read back from its visible text, so an agent gets only what people can review.
"""

import re
from collections.abc import Iterable

from craze.errors import UsageError
from craze.forge.client import Forge
from craze.forge.types import Comment
from craze.runner.comments import marked, marker_of, unmarked
from craze.runner.forge_tools.requests import ProposeCheckpoint, TaskCheckpoint
from craze.runner.trust import Trust

MOST_ITEMS = 20
_MARKER = "checkpoint"
_OPENING = "**Checkpoint**\n\n"
_NEXT_STEPS, _QUESTIONS, _REFERENCES = "Next steps", "Questions", "References"


def check(request: ProposeCheckpoint) -> None:
    """Raise `UsageError` for a checkpoint that lacks a part, or has too many."""
    lists = request.next_steps, request.questions, request.references
    if not (request.summary.strip() and request.next_steps):
        raise UsageError("give --summary and at least one --next-step")
    if not all(item.strip() for items in lists for item in items):
        raise UsageError("--next-step, --question and --reference need some text")
    if max(map(len, lists)) > MOST_ITEMS:
        raise UsageError(f"a checkpoint has at most {MOST_ITEMS} steps, questions or references")


async def propose(forge: Forge, request: ProposeCheckpoint) -> TaskCheckpoint:
    references = [await _with_revision(forge, each) for each in request.references]
    lists = {
        _NEXT_STEPS: request.next_steps,
        _QUESTIONS: request.questions,
        _REFERENCES: references,
    }
    sections = (_section(title, items) for title, items in lists.items() if items)
    body = _OPENING + request.summary.strip() + "".join(sections)
    return checkpoint_in(await forge.post_comment(request.number, marked(body, _MARKER)))


async def latest(forge: Forge, trust: Trust, number: int) -> str:
    """The text of an issue's newest trusted checkpoint, or ""."""
    for comment in reversed(await forge.comments(number)):
        if is_checkpoint(comment) and await trust.covers(comment.user.login):
            return unmarked(comment.body)
    return ""


def is_checkpoint(comment: Comment) -> bool:
    return marker_of(comment.body) == _MARKER


def checkpoint_in(comment: Comment) -> TaskCheckpoint:
    """Parse a comment. If somebody has edited it out of shape, all of it is the summary."""
    text = unmarked(comment.body).replace("\r\n", "\n").removeprefix(_OPENING)
    text, references = _split_section(text, _REFERENCES)
    text, questions = _split_section(text, _QUESTIONS)
    summary, next_steps = _split_section(text, _NEXT_STEPS)
    return TaskCheckpoint(
        id=comment.id,
        author=comment.user.login,
        at=comment.created_at,
        summary=summary,
        next_steps=next_steps,
        questions=questions,
        references=references,
        held_back=False,
    )


def _section(title: str, items: Iterable[str]) -> str:
    return f"\n\n**{title}**\n" + "".join(f"\n- {' '.join(item.split())}" for item in items)


def _split_section(text: str, title: str) -> tuple[str, tuple[str, ...]]:
    """Take the list under `title` off the end of `text`, if that is what it ends with."""
    before, heading, rest = text.rpartition(f"\n\n**{title}**\n\n")
    lines = rest.split("\n")
    if heading and all(line.startswith("- ") for line in lines):
        return before, tuple(line.removeprefix("- ") for line in lines)
    return text, ()


async def _with_revision(forge: Forge, reference: str) -> str:
    """Add a page's version or a task's last change, so that a reader can tell if it has moved."""
    if found := re.fullmatch(r"task:#?([0-9]{1,18})", reference):
        issue = await forge.issue(int(found[1]))
        return f"task:{issue.number} at {issue.updated_at}"
    if found := re.fullmatch(r"document:(.+)", reference):
        page = await forge.page(found[1])
        return f"document:{page.id} at version {page.version}"
    raise UsageError("--reference must be task:N or document:ID")
