"""What can be switched while a conversation goes on."""

from dataclasses import dataclass

from craze.agents.native.models.model import Model


@dataclass
class Settings:
    """A new model or effort applies from the next step, and a new mode from the next call."""

    model: Model
    effort: str
    mode: str
