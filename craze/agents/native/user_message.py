"""From what a user typed to the message that the model gets: commands expanded, images attached."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import trio

from craze.agents.native.context.commands import find_entries
from craze.agents.native.images import as_image
from craze.agents.native.loop.conversation import Conversation
from craze.agents.native.parent_dirs import project_dirs
from craze.agents.native.tools.permissions import MODES
from craze.agents.native.transcript.entries import MessageEntry
from craze.agents.slash.catalog import slash_section
from craze.agents.slash.entries import SlashEntry
from craze.agents.slash.expansion import assign_names, expand, plugins_section
from craze.errors import Failure
from craze.llm.api.messages import Block, ChatMessage, TextPart
from craze.store.attachments import attachments_dir
from craze.system.directories import UnusableDirectory, private_directory
from craze.system.environment import home_directory
from craze.system.files import read_bytes
from craze.system.images import SOURCE_BYTES
from protocol.control.events import CommandEvent, MetaEvent
from protocol.control.settings import AgentCommand, CommandsSection, Delta

_COMPACT = AgentCommand("compact", "Summarise the conversation to free context")


def is_compact(text: str) -> bool:
    return re.match(r"\s*/compact(\s|$)", text) is not None


class UserMessages:
    """Holds the session's slash commands, and builds each user message with them."""

    def __init__(self, conversation: Conversation, entries: Sequence[SlashEntry]) -> None:
        self._conversation, self._redactor = conversation, conversation.context.env.redactor
        self._read = conversation.context.env.read_unless_hidden
        self._slash_names = assign_names(entries, [_COMPACT.name])

    def sections(self) -> Delta:
        plugins = self._redactor.within(plugins_section(self._slash_names))
        slash = slash_section(
            modes=MODES, commands=[_COMPACT], plugins=plugins.plugins, connect=True
        )
        return Delta(commands=CommandsSection((_COMPACT,)), plugins=plugins, slash=slash)

    async def rescan(self) -> None:
        """Update the user's menu from the disk.

        The model's list, in the system prompt, is fixed.
        """
        context = self._conversation.context
        dirs, compat = project_dirs(context.env.workspace), context.config.compat_claude
        find = partial(find_entries, dirs, home_directory(), compat, [], self._read)
        entries = await trio.to_thread.run_sync(find, abandon_on_cancel=True)
        if (slash_names := assign_names(entries, [_COMPACT.name])) != self._slash_names:
            self._slash_names = slash_names
            self._conversation.events.emit(MetaEvent(self.sections()))

    def entry(
        self, typed: str, images: Sequence[str] = (), *, interjection: bool = False
    ) -> MessageEntry:
        typed = self._redactor.text(typed)
        expansions = self._redactor.within(
            tuple(
                expand(typed, self._slash_names, session_id=self._conversation.id, read=self._read)
            )
        )
        for expansion in expansions:
            self._conversation.events.emit(CommandEvent(expansion))
        text = "\n\n".join([typed, *(expansion.text for expansion in expansions)])
        content = (*([TextPart(text)] if text.strip() else []), *_attached(images))
        return MessageEntry(
            message=ChatMessage("user", content),
            typed=typed if expansions or interjection else "",
            interjection=interjection,
        )


def _attached(paths: Sequence[str]) -> Iterator[Block]:
    for number, given in enumerate(paths, 1):
        try:
            yield as_image(_attachment(Path(given)))
        except Failure:
            yield TextPart(f"\n[Image #{number}: {given}]")


def _attachment(path: Path) -> bytes:
    """The bytes of a file in craze's attachments folder. Any other path gives none."""
    try:
        saved = private_directory(attachments_dir(), own_group_ok=True) / path.name
        # A prompt for a sandbox may name a hard link to the saved file.
        is_ours = not saved.is_symlink() and path.samefile(saved)
        return read_bytes(saved, SOURCE_BYTES) if is_ours else b""
    except (OSError, ValueError, UnusableDirectory):
        return b""
