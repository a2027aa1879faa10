"""Sending a prompt, with its expansions and images, and reading the reply that ends its turn."""

from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from craze.agents.acp.dialects.standard import Dialect
from craze.agents.acp.handshake import with_login_advice
from craze.agents.acp.rpc import RpcError
from craze.agents.acp.run import AcpRun
from craze.agents.acp.turns import AcpTurn
from craze.agents.interface import AgentPrompt
from craze.agents.permission_levels import PLAN_ONLY
from craze.system.files import read_bytes
from protocol.acp.calls import AUTH_REQUIRED, REQUEST_CANCELLED, dig_text
from protocol.acp.prompts import Block, ImageBlock, Prompt, PromptResult, TextBlock, Tokens
from protocol.codec import DecodeError, from_json
from protocol.control.events import CommandEvent, Err
from protocol.control.settings import Spend
from protocol.jsonrpc import INVALID_PARAMS, ErrorObject, ErrorResponse, Response
from protocol.text import MIB

_TOO_MANY_REQUESTS = 429
_IMAGE_BYTES = 8 * MIB
_IMAGE_TYPES = {"png": "png", "jpg": "jpeg", "jpeg": "jpeg", "webp": "webp", "gif": "gif"}


async def send_prompt(run: AcpRun, dialect: Dialect, turn: AcpTurn, prompt: AgentPrompt) -> None:
    """Put a prompt together and send it. This runs as its own task, so a cancel can stop it."""
    with turn.preparing:
        expansions = await run.commands.expand(prompt.text, run.session_id)
        texts = [TextBlock(prompt.text), *(TextBlock(each.text) for each in expansions)]
        if run.modes.emulated == "plan":  # Some agents join blocks with nothing between them.
            texts.append(TextBlock(f"\n\n{PLAN_ONLY}"))
        paths = [_named(path) for path in prompt.images]
        images: Sequence[Block] = paths
        if paths and run.greeting.agent_capabilities.images:
            images = await trio.to_thread.run_sync(_attached, prompt.images, abandon_on_cancel=True)
        if turn is run.turns.current:
            run.reports.add(*map(CommandEvent, expansions))
            if run.handover_text:
                texts, run.handover_text = [TextBlock(run.handover_text), *texts], ""
            without_images = None if images == paths else (*texts, *paths)
            _send(run, dialect, turn, (*texts, *images), without_images)
    await run.reports.flush()


def _send(
    run: AcpRun,
    dialect: Dialect,
    turn: AcpTurn,
    blocks: tuple[Block, ...],
    without_images: tuple[Block, ...] | None = None,
) -> None:
    """Send the prompt. `without_images` is sent instead if the agent refuses the images."""
    turn.sent = True
    on_reply = partial(_replied, run, dialect, turn, without_images)
    run.peer.request(Prompt.METHOD, Prompt(run.session_id, blocks), on_reply)


def _replied(
    run: AcpRun,
    dialect: Dialect,
    turn: AcpTurn,
    without_images: tuple[Block, ...] | None,
    reply: Response | ErrorResponse,
) -> None:
    if isinstance(reply, Response):
        _succeeded(run, dialect, turn, reply.result)
    elif reply.error.code == REQUEST_CANCELLED:
        run.turns.end(turn, "cancelled")
    elif without_images and reply.error.code == INVALID_PARAMS and _never_began(run, turn):
        run.reports.notice("images", "the agent refused the images, so it was given their paths")
        _send(run, dialect, turn, without_images)
    else:
        turn.is_limited = _is_usage_limit(reply.error)
        run.turns.end(turn, error=_error(run, RpcError(reply.error)))
    run.commands.rescan_soon()


def _is_usage_limit(error: ErrorObject) -> bool:
    """Claude Code and Codex name the kind of error. Gemini CLI uses the HTTP status as its code."""
    return (
        dig_text(error.data, "errorKind") == "rate_limit"
        or dig_text(error.data, "codexErrorInfo") == "usageLimitExceeded"
        or error.code == _TOO_MANY_REQUESTS
    )


def _never_began(run: AcpRun, turn: AcpTurn) -> bool:
    return turn is run.turns.current and not turn.has_output and not turn.cancelled


def _succeeded(run: AcpRun, dialect: Dialect, turn: AcpTurn, value: object) -> None:
    try:
        result = from_json(PromptResult, {} if value is None else value)
    except DecodeError as error:
        run.turns.end(turn, error=Err(f"the reply to the prompt is unreadable: {error}", "rpc"))
        return
    dialect.on_prompt_result(turn, result)
    if result.usage is not None:
        with suppress(DecodeError):
            run.meter.add_tokens(_spend(from_json(Tokens, result.usage)))
            run.reports.add(run.meter.event)
    run.turns.end(turn, result.stop_reason)


def _spend(used: Tokens) -> Spend:
    read, written = used.cached_read_tokens, used.cached_write_tokens
    return Spend(used.input_tokens, used.output_tokens, used.thought_tokens, read, written)


def _error(run: AcpRun, error: RpcError) -> Err:
    """Convert a prompt's error. Agents use the code for a missing login for other errors too."""
    if error.rpc_code == AUTH_REQUIRED and "auth" in str(error).lower():
        return Err(with_login_advice(str(error), run.provider, run.greeting), "auth", AUTH_REQUIRED)
    return Err(str(error), "rpc", error.rpc_code)


def _named(path: str) -> TextBlock:
    return TextBlock(f"Attached image: {path}")


def _attached(paths: Sequence[str]) -> list[Block]:
    return [_image(Path(path)) or _named(path) for path in paths]


def _image(path: Path) -> ImageBlock | None:
    with suppress(OSError, KeyError):
        kind = _IMAGE_TYPES[path.suffix.lower().removeprefix(".")]
        return ImageBlock(b64encode(read_bytes(path, _IMAGE_BYTES)).decode(), f"image/{kind}")
    return None
