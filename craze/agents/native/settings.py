"""What can be switched while a conversation goes on."""

from dataclasses import dataclass

from craze.llm.models.model import ModelSpec


@dataclass
class Settings:
    """A new model or effort applies from the next step, and a new mode from the next call."""

    model: ModelSpec
    effort: str
    mode: str
