"""The fake agent's command line."""

import signal
import sys

from craze.fake_agent import catalog, variables
from craze.fake_agent.agent import FakeAgent

USAGE = """\
usage: craze-fake-agent [-script NAME] [-list]

A scripted ACP agent on stdin and stdout. Other arguments are ignored."""


def main(arguments: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    flags = {word.lstrip("-") for word in arguments if word.startswith("-")}
    if flags & {"h", "help"}:
        print(USAGE)
        return 0
    if "list" in flags:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        print("\n".join(f"{name:28}{script.about}" for name, script in catalog.everything()))
        return 0
    name = script_name(arguments)
    if (script := catalog.find(name)) is None:
        return usage_error(f"unknown script {name!r}; -list names them all")
    if problem := variables.problem():
        return usage_error(problem)
    variables.dump("ARGV", *arguments)
    variables.log_to_stderr()
    set_signals()
    FakeAgent(script, catalog.find, forced=bool(flags & {"force", "always-approve"})).serve()
    return 0


def script_name(arguments: list[str]) -> str:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        flag, equals, value = word.partition("=")
        if flag in ("-script", "--script"):
            return value if equals else following
    return variables.get("SCRIPT") or "echo"


def set_signals() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if variables.get("STUBBORN"):
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)


def usage_error(message: str) -> int:
    print(f"craze-fake-agent: {message}", file=sys.stderr)
    return 2
