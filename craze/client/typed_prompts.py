"""Keeping what a person types in the prompt history, which gets no key."""

from craze.agents.known_keys import without_keys
from craze.store.prompt_history import add_to_history


def remember_prompt(text: str, session_id: str = "") -> None:
    add_to_history(without_keys(text), session_id)
