"""`NativeContext`: what the main conversation and its sub-agents share."""

from collections.abc import Callable
from typing import TypeAlias

from actors import Latest
from craze.agents.interface import AgentLaunch
from craze.agents.native.context.instructions import NestedInstructions
from craze.agents.native.tools.environment import ToolEnvironment
from craze.agents.report_batch import ReportBatch
from craze.llm.api.messages import ModelStream
from craze.llm.models.model import ModelSpec
from craze.llm.models.service import Models
from craze.store.config import Config
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen

StreamFor: TypeAlias = Callable[[ModelSpec], ModelStream]


@frozen
class NativeContext:
    launch: AgentLaunch
    config: Config
    models: Models
    stream_for: StreamFor
    env: ToolEnvironment
    reports: ReportBatch
    limits: Latest[LaunchSpec]
    """The launch spec, with the permissions that the session has now."""

    @property
    def has_background(self) -> bool:
        """Whether work may outlast a turn, and a sub-agent or a wake may wait out a limit."""
        return self.launch.interactive and not self.launch.spec.unattended

    def nested_instructions(self) -> NestedInstructions:
        """A new record of which folders' instructions one conversation has had."""
        env, compat = self.env, self.config.compat_claude
        return NestedInstructions(env.workspace, compat, env.redactor.text, env.read_bytes)
