"""The editor's prompts: their blocks as a session takes them, and the turns that they become."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from craze.client.display.markdown_chunks import fenced
from craze.client.images import attach_image
from craze.client.prompting import image_mark
from craze.errors import Failure, UsageError
from craze.gateways.acp.link import EditorLink, refuse
from craze.gateways.acp.updates import user_message
from protocol.acp.editor import EditorBlock, LinkBlock, ResourceBlock, StopReason
from protocol.acp.prompts import ImageBlock, TextBlock
from protocol.control import limits
from protocol.control.commands import Prompt
from protocol.control.events import Event, QueueEvent, Turn, TurnEvent
from protocol.jsonrpc import RequestId
from protocol.transcript.model import SessionModel

_STOP_REASONS = ("end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled")


def prompt_call(
    blocks: Sequence[EditorBlock], cwd: str, *, is_local: bool, takes_images: bool
) -> Prompt:
    """Join the blocks into one prompt, and save its images. This blocks, and raises `Failure`.

    A file is named where it was mentioned. What the editor sent of it follows the user's words, so
    that a slash command stays first.
    """
    text, contents, images = "", list[str](), list[str]()
    for block in map(_image_if_one, blocks):
        match block:
            case TextBlock():
                part = block.text
            case LinkBlock():
                part = _mention(block.uri, cwd)
            case ResourceBlock(resource):
                part = _mention(resource.uri, cwd)
                if resource.text is not None:
                    contents.append(f"{part}:\n{fenced(resource.text)}")
            case ImageBlock():
                if not is_local:
                    raise UsageError("an image can go only to a session on the editor's machine")
                if len(images) == limits.PROMPT_IMAGES:
                    raise UsageError(f"a prompt takes at most {limits.PROMPT_IMAGES} images")
                images.append(path := _saved_image(block.data))
                part = image_mark(len(images), path, is_attached=takes_images)
        needs_space = text[-1:].strip() and part[:1].strip()
        text += f" {part}" if needs_space else part
    whole = "\n\n".join((text, *contents))
    return Prompt("queue", whole, images=tuple(images) if takes_images else ())


def _image_if_one(block: EditorBlock) -> EditorBlock:
    if isinstance(block, ResourceBlock):
        resource = block.resource
        if resource.blob and resource.mime_type.startswith("image/"):
            return ImageBlock(resource.blob, resource.mime_type)
    return block


def _mention(uri: str, cwd: str) -> str:
    """`@path` for a file. It is relative where it can be, and so holds on another machine too."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    path = PurePosixPath(unquote(parts.path))
    name = str(path.relative_to(cwd) if path.is_relative_to(cwd) else path)
    lines = f"#{parts.fragment}" if parts.fragment else ""
    return f'@"{name}"{lines}' if " " in name else f"@{name}{lines}"


def _saved_image(data: str) -> str:
    try:
        return str(attach_image(base64.b64decode(data.encode())))
    except (Failure, ValueError) as error:
        raise UsageError(f"cannot attach the image: {error}") from None


@dataclass(eq=False)
class OpenPrompt:
    """A `session/prompt` that has no reply yet. Its reply is the end of its turn."""

    request_id: RequestId
    blocks: Sequence[EditorBlock]
    row_id: str = ""
    turn_id: str = ""
    can_queue: bool = True
    is_cancelled: bool = False

    @property
    def is_with_session(self) -> bool:
        return bool(self.row_id or self.turn_id)


class OpenPrompts:
    """Follows each prompt through the queue to the end of its turn, by the session's events.

    The reply to a command would not do: a short turn can end before its caller has read that.
    """

    def __init__(self, editor: EditorLink) -> None:
        self.all: list[OpenPrompt] = []
        self.being_sent: OpenPrompt | None = None
        """The prompt that the next turn or row of this client's making belongs to."""
        self._editor = editor
        self._next_to_run: OpenPrompt | None = None

    def finish(self, prompt: OpenPrompt, outcome: str | Exception) -> None:
        """Reply with a stop reason or an error, unless the prompt has its reply."""
        if prompt in self.all:
            self.all.remove(prompt)
            if isinstance(outcome, str) or prompt.is_cancelled:
                reason = outcome if isinstance(outcome, str) else "cancelled"
                self._editor.peer.respond(prompt.request_id, StopReason(reason))
            else:
                refuse(self._editor.peer, prompt.request_id, outcome)

    def give_up(self, why: str, *, unless_in: SessionModel | None = None) -> None:
        """Fail the prompts that the session had, except those that a model shows it still has."""
        alive = {unless_in.turn.id, *(row.id for row in unless_in.queue)} if unless_in else set()
        for prompt in list(self.all):
            if prompt.is_with_session and (prompt.turn_id or prompt.row_id) not in alive:
                self.finish(prompt, Failure(why))

    def on_event(self, event: Event, *, is_own: bool) -> None:
        if isinstance(event, QueueEvent):
            self._on_queue_change(event, is_own=is_own)
        elif isinstance(event, TurnEvent) and event.turn.phase == "started":
            prompt = self._next_to_run or (self._take_sent() if is_own else None)
            self._next_to_run = None
            if prompt:
                prompt.turn_id = event.turn.id
            else:
                self._editor.send(user_message(event.turn.text))
        elif isinstance(event, TurnEvent) and event.turn.phase == "ended":
            self._on_turn_end(event.turn)

    def _take_sent(self) -> OpenPrompt | None:
        prompt, self.being_sent = self.being_sent, None
        return prompt

    def _on_queue_change(self, event: QueueEvent, *, is_own: bool) -> None:
        prompt = next((each for each in self.all if each.row_id == event.queue.id), None)
        match event.queue_change:
            case "queued" if prompt:  # The agent was busy and did not take it, so it waits again.
                prompt.turn_id = ""
            case "queued" if is_own and self.being_sent and self.being_sent.can_queue:
                self.being_sent.row_id, self.being_sent = event.queue.id, None
                self._editor.say("queued; it runs when the session's current turn has ended")
            case "sent":
                self._next_to_run = prompt
            case "removed" if prompt:
                if not prompt.is_cancelled:
                    self._editor.say("this prompt was taken out of the queue, and did not run")
                self.finish(prompt, "cancelled")

    def _on_turn_end(self, turn: Turn) -> None:
        prompt = next((each for each in self.all if each.turn_id == turn.id), None)
        if turn.stop_reason == "cancelled" and not (prompt and prompt.is_cancelled):
            self._editor.say("the turn was cancelled")
        if prompt is None:
            if turn.err:
                self._editor.say(f"the turn failed: {turn.err}")
        elif turn.err:
            self.finish(prompt, Failure(turn.err))
        elif turn.stop_reason in _STOP_REASONS:
            self.finish(prompt, turn.stop_reason)
        elif turn.stop_reason == "closing":
            self.finish(prompt, Failure("the session was stopped before the turn had ended"))
        else:
            self.finish(prompt, Failure(f"the agent stopped: {turn.stop_reason}"))
