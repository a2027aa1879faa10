"""What a `session.create` asks for, in the one form by which two requests are compared."""

import hashlib
import os
from dataclasses import replace

from craze.system.terminal_text import clean_title
from protocol import jsonrpc
from protocol.codec import encode
from protocol.control.errors import Refusal
from protocol.control.hub import Create
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen


@frozen
class CreateParams:
    cwd: str
    spec: LaunchSpec
    prompt: str = ""
    title: str = ""
    keep_default: bool = False

    @property
    def digest(self) -> str:
        """A repeat may spell out the `bypass` that the first request left out."""
        is_plain = self.spec.permission_mode == "bypass" and not self.spec.profile
        spec = replace(self.spec, permission_mode=None) if is_plain else self.spec
        return hashlib.sha256(encode(replace(self, spec=spec))).hexdigest()


def order_of(call: Create) -> CreateParams:
    """Raises `Refusal`."""
    title = clean_title(call.title or "")
    if call.title is not None and not title:
        message = "params: title has no visible text; leave it out instead"
        raise Refusal("bad_request", message, number=jsonrpc.INVALID_PARAMS)
    given = call.spec or LaunchSpec()
    spec = replace(
        given,
        provider=call.provider or given.provider,
        model=call.model or given.model,
        effort=call.effort or given.effort,
        fast=given.fast if call.fast is None else call.fast,
        permission_mode=call.permission_mode or given.permission_mode,
    )
    return CreateParams(
        os.path.normpath(call.cwd), spec, call.prompt or "", title, call.keep_default
    )


def conflict(request_id: str) -> Refusal:
    message = f"requestId {request_id} already belongs to a create with other params"
    return Refusal("request_conflict", message)
