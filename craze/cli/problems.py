"""What the user should mend in their own files, for the commands that start a session."""

from craze.cli.stderr import say
from craze.store.config import load_config
from craze.store.index import index_problem


def say_problems() -> None:
    """The host would tell only its log."""
    for problem in filter(None, (*load_config().problems, index_problem())):
        say(problem)
