"""Starting a session: on which machine, with which agent, where, and on what prompt."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from craze.client.hub import HubRefusal, ask_hub, create_call, create_session
from craze.client.machines.machine import Machine
from craze.client.prompting import remember_prompt
from craze.errors import Failure
from craze.system.environment import home_directory
from craze.system.ids import uuid7
from craze.web.listing import SharedListing
from craze.web.rendering import render
from craze.web.screen import (
    ActionDone,
    PageAction,
    PageAddress,
    Parts,
    WebScreen,
    session_url,
    unknown_action,
)
from protocol.codec import encode
from protocol.control.hub import Create, CreateOptions, GetCreateOptions
from protocol.control.launch import LaunchSpec
from protocol.errors import ExpectedError

_RECENT = 5
_MODES = {"": "Agent", "plan": "Plan", "ask": "Ask"}


class CreateScreen(WebScreen):
    title = "New session"

    def __init__(
        self, address: PageAddress, listing: SharedListing, memory: dict[str, str]
    ) -> None:
        super().__init__(address, listing, memory)
        self._options: CreateOptions | None = None
        self._trouble = ""

    async def run(self) -> None:
        # A login can take a while, so the machines show first. A resumed page keeps its form.
        if "attempt" not in self.memory:
            self.memory["attempt"] = uuid7()
            self.changed()
        await self._load_options()

    def render(self, parts: Parts) -> str:
        options = self._options
        ready = [each.id for each in options.providers if each.state == "ready"] if options else []
        default = options.default_provider if options else ""
        return render(
            "create.html",
            machines=list(self.listing.machines),
            machine=self.address.machine,
            options=options,
            directories=[each.dir for each in options.recent_dirs][:_RECENT] if options else [],
            trouble=self._trouble,
            provider=default if default in ready else next(iter(ready), ""),
            modes=_MODES,
        )

    async def act(self, action: PageAction) -> ActionDone | None:
        match action.name:
            case "retry":
                await self._load_options()
                return None
            case "create":
                return await self._create(action)
        raise unknown_action(action)

    async def _load_options(self) -> None:
        try:
            machine = self.machine_named(self.address.machine)
            with machine.named_in_errors():
                call = GetCreateOptions(machine.environment_to_send())
                self._options = await ask_hub(machine.hub_dialer(), call, "web")
            self._trouble = ""
        except ExpectedError as error:
            self._trouble = str(error)

    async def _create(self, form: PageAction) -> ActionDone:
        machine = self.machine_named(self.address.machine)
        with machine.named_in_errors():
            call = await self._call_for(machine, form)
            try:
                created = await create_session(machine.hub_dialer(), call, "web")
            except HubRefusal as refusal:
                self.memory["attempt"] = uuid7()  # The hub would repeat this refusal.
                raise Failure(refusal.advice) from None
        session_id = created.session.session_id
        if call.prompt and machine.is_local:
            remember_prompt(call.prompt, session_id)
        if created.prompt in ("refused", "unknown"):  # A failure keeps the prompt in its field.
            what = "refused" if created.prompt == "refused" else "may not have got"
            raise Failure(f"the session has started, but {what} the prompt: {created.prompt_error}")
        # The attempt ends when the page leaves. One that misses this answer may send it again.
        return ActionDone(go=session_url(session_id, self.address.machine))

    async def _call_for(self, machine: Machine, form: PageAction) -> Create:
        """Build the call. The same form gives the same request id, so it starts one session."""
        if not form.get("provider"):
            raise Failure("choose an agent")
        spec = LaunchSpec(
            provider=form.get("provider"),
            mode=form.get("mode"),
            worktree="" if form.get("worktree") else None,
            permission_mode="prompt" if form.get("asks") else None,
        )
        directory = await _absolute(machine, form.get("recent") or form.get("directory").strip())
        call = create_call(directory, spec, prompt=form.get("prompt").strip())
        request_id = hashlib.sha256(encode([self.memory["attempt"], call])).hexdigest()[:32]
        return replace(call, request_id=request_id, environment=machine.environment_to_send())


async def _absolute(machine: Machine, typed: str) -> str:
    """Make a typed path absolute. A browser has no working directory, so it starts at home."""
    if not typed or "\0" in typed:
        raise Failure("choose a directory, or type one")
    if not machine.is_local:
        return await machine.remote_path(typed)
    return os.path.normpath(home_directory() / Path(os.path.expanduser(typed)))  # noqa: PTH111, ASYNC240
