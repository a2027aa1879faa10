"""What can be switched while a conversation goes on."""

from dataclasses import dataclass

from craze.llm.models.model import ModelSpec


@dataclass
class ModelSettings:
    """A new model or effort applies from the next step, and a new mode from the next call."""

    model: ModelSpec
    effort: str
    mode: str
