"""The table of commands, in the order of `craze --help`.

A command is a function, plain or async, whose parameters are its flags. It returns its exit code,
or nothing for 0, or raises `Failure`. A command with sub-commands is a `cyclopts.App` instead.
A command's module is imported only when the command is run or described.
"""

from typing import Literal, NamedTuple


class CommandEntry(NamedTuple):
    target: str
    """The command's function or app, as `module:name`."""
    summary: str
    group: str = ""
    """The heading that `craze --help` lists it under. A command with no group is hidden."""
    usage_exit: int = 2
    interrupt_exit: int = 1
    holds_signals: bool = False
    """The command starts and sends nothing outside `count_signals`.

    SIGTERM and SIGHUP then mean the same to it as Ctrl+C.
    """
    reads_config: bool = True
    elsewhere: Literal["relay", "terminal", "copy"] = "relay"
    """What `--machine` does, unless the command has that flag itself.

    The command runs there with its output relayed, or there on this terminal, or here on the
    session's copy.
    """


_START = "Start or join a session"
_DIRECT = "Give a session work"
_WATCH = "See what sessions do, and answer them"
_REVIEW = "Review and land work"
_ORGANISE = "Organise sessions"
_MESSAGE = "Send messages"
_FORGE = "Work from GitHub, Gitea or Forgejo"
_SET_UP = "Set up and check craze"
_PLUMBING = "Connect other programs"
GROUPS = (_START, _DIRECT, _WATCH, _REVIEW, _ORGANISE, _MESSAGE, _FORGE, _SET_UP, _PLUMBING)
SESSION_GROUPS = (_WATCH, _REVIEW, _ORGANISE, _MESSAGE)
"""Their commands take `--machine`, as does any other that has an `ID` or a `--session`."""

LISTINGS = (
    *("ps", "ls", "list", "asks", "logs", "info", "usage", "search", "events", "diff", "review"),
    *("msg", "routine", "import", "task", "doc", "memory", "integration"),
    *("providers", "trust", "sandbox", "completion", "version", "help"),
)
"""Their reader may stop early, as `head` does. They then end quietly, and exit 0."""
VERDICTS = ("result", "doctor")
"""These end quietly too, but 0 would be a verdict, so they exit as SIGPIPE would make them."""

FORGE_COMMANDS = ("runner", "forge", "task", "doc", "memory", "integration", "doctor")
"""The only commands that keep the forge's token in their environment."""
DEFAULT = CommandEntry(
    "craze.cli.commands.default:craze",
    "Run coding agents in sessions that outlive the terminal.\n\n"
    "With no command, craze opens a session in this terminal.",
)
COMMANDS = {
    "new": CommandEntry(
        "craze.cli.commands.new:new",
        "Start a session in the background.",
        _START,
        holds_signals=True,
    ),
    "prompt": CommandEntry(
        "craze.cli.commands.prompt.command:prompt",
        "Run one prompt without the interface and print the reply.",
        _START,
        holds_signals=True,
    ),
    "sessions": CommandEntry(
        "craze.cli.commands.sessions:sessions", "Open the session list, and start nothing.", _START
    ),
    "attach": CommandEntry("craze.cli.commands.attach:attach", "Join a running session.", _START),
    "import": CommandEntry(
        "craze.cli.commands.import_:import_",
        "Take over a conversation that began in an agent's own program.",
        _START,
    ),
    "web": CommandEntry(
        "craze.cli.commands.web:web", "Serve every session to a phone or a browser.", _START
    ),
    "send": CommandEntry(
        "craze.cli.commands.send:send",
        "Give a session its next prompt.",
        _DIRECT,
        holds_signals=True,
    ),
    "type": CommandEntry(
        "craze.cli.commands.type:type_text",
        "Add to the turn under way, or else queue a prompt.",
        _DIRECT,
        holds_signals=True,
    ),
    "wait": CommandEntry(
        "craze.cli.commands.wait:wait",
        "Wait for sessions' turns to end, and print their results.",
        _DIRECT,
        holds_signals=True,
    ),
    "race": CommandEntry(
        "craze.cli.commands.race:race",
        "Give one task to several agents, and pick the winner by a check.",
        _DIRECT,
        holds_signals=True,
    ),
    "routine": CommandEntry(
        "craze.cli.commands.routine:routine", "Run a prompt on a schedule.", _DIRECT
    ),
    "result": CommandEntry(
        "craze.cli.commands.result:result",
        "Print the result of a turn, without waiting.",
        _DIRECT,
        holds_signals=True,
    ),
    "cancel": CommandEntry(
        "craze.cli.commands.cancel:cancel",
        "Cancel the turn that a session is working on.",
        _DIRECT,
        holds_signals=True,
    ),
    "stop": CommandEntry(
        "craze.cli.commands.stop:stop",
        "End sessions. They can be loaded again.",
        _DIRECT,
        holds_signals=True,
    ),
    "ps": CommandEntry(
        "craze.cli.commands.ps.command:ps", "List the running sessions, or the saved ones.", _WATCH
    ),
    "ls": CommandEntry(
        "craze.cli.commands.ps.command:ls", "List all sessions as a tree, with summaries.", _WATCH
    ),
    "list": CommandEntry("craze.cli.commands.ps.command:ls", "The same as ls."),
    "asks": CommandEntry(
        "craze.cli.commands.asks:asks",
        "List the permissions, questions and plans that wait for you.",
        _WATCH,
    ),
    "answer": CommandEntry(
        "craze.cli.commands.answer:answer",
        "Answer a permission, question or plan without attaching.",
        _WATCH,
    ),
    "logs": CommandEntry("craze.cli.commands.logs:logs", "Print a session's transcript.", _WATCH),
    "info": CommandEntry(
        "craze.cli.commands.info:info", "Show all that is known of a session.", _WATCH
    ),
    "usage": CommandEntry(
        "craze.cli.commands.usage:usage",
        "Show tokens and cost by day, provider and repository.",
        _WATCH,
    ),
    "search": CommandEntry(
        "craze.cli.commands.search:search", "Find where something was said, in any session.", _WATCH
    ),
    "events": CommandEntry(
        "craze.cli.commands.events:events",
        "Print what happens to the sessions, as it happens.",
        _WATCH,
    ),
    "diff": CommandEntry(
        "craze.cli.commands.diff:diff", "Show what a session changed.", _REVIEW, elsewhere="copy"
    ),
    "review": CommandEntry(
        "craze.cli.commands.review:review",
        "Review a session's work, and send it your comments.",
        _REVIEW,
        elsewhere="copy",
    ),
    "rewind": CommandEntry(
        "craze.cli.commands.rewind:rewind",
        "Put a session's files back as before one of its turns.",
        _REVIEW,
    ),
    "fork": CommandEntry(
        "craze.cli.commands.fork:fork",
        "Copy a session, with its files and its conversation.",
        _REVIEW,
        interrupt_exit=3,
    ),
    "sync": CommandEntry(
        "craze.cli.commands.sync:sync",
        "Bring the target branch's new commits into a session's worktree.",
        _REVIEW,
        interrupt_exit=3,
        elsewhere="copy",
    ),
    "land": CommandEntry(
        "craze.cli.commands.land:land",
        "Check sessions' work, and put it on their target branch.",
        _REVIEW,
        interrupt_exit=3,
        elsewhere="copy",
    ),
    "pr": CommandEntry(
        "craze.cli.commands.pr:pr",
        "Push a session's work, and open or update its pull request.",
        _REVIEW,
        interrupt_exit=3,
        elsewhere="copy",
    ),
    "open": CommandEntry(
        "craze.cli.commands.open:open_session_directory",
        "Open a shell or your editor in a session's directory.",
        _REVIEW,
        elsewhere="terminal",
    ),
    "update": CommandEntry(
        "craze.cli.commands.update:update",
        "Change a session's title, labels, star, parent or permissions.",
        _ORGANISE,
    ),
    "status": CommandEntry(
        "craze.cli.commands.status:status", "Set a session's one-line summary.", _ORGANISE
    ),
    "delete": CommandEntry(
        "craze.cli.commands.delete:delete",
        "Stop sessions and hide them. This can be undone.",
        _ORGANISE,
    ),
    "recover": CommandEntry(
        "craze.cli.commands.recover:recover",
        "Go on with sessions that a reboot or a crash cut off.",
        _ORGANISE,
    ),
    "restore": CommandEntry(
        "craze.cli.commands.restore:restore", "Bring a deleted session back.", _ORGANISE
    ),
    "purge": CommandEntry(
        "craze.cli.commands.purge:purge",
        "Remove sessions and all their records, for good.",
        _ORGANISE,
        elsewhere="copy",
    ),
    "msg": CommandEntry(
        "craze.cli.commands.msg:msg", "Send and read messages between sessions.", _MESSAGE
    ),
    "notify": CommandEntry("craze.cli.commands.notify:notify", "Show a notification.", _MESSAGE),
    "forge": CommandEntry(
        "craze.cli.commands.forge:forge", "Connect a repository for pull requests.", _FORGE
    ),
    "runner": CommandEntry(
        "craze.cli.commands.runner:runner",
        "Do the issues that a team assigns on its forge.",
        _FORGE,
    ),
    # An assignment's agent runs these four in its sandbox, where there is no config to read.
    "task": CommandEntry(
        "craze.cli.commands.task:task",
        "List, read and write the forge's issues.",
        _FORGE,
        reads_config=False,
    ),
    "doc": CommandEntry(
        "craze.cli.commands.doc:doc", "List and write the forge's wiki.", _FORGE, reads_config=False
    ),
    "memory": CommandEntry(
        "craze.cli.commands.memory:memory",
        "Keep notes for later assignments.",
        _FORGE,
        reads_config=False,
    ),
    "integration": CommandEntry(
        "craze.cli.commands.integration:integration",
        "Search the team's other services.",
        _FORGE,
        reads_config=False,
    ),
    "providers": CommandEntry(
        "craze.cli.commands.providers:providers",
        "List the agents, and whether each can start.",
        _SET_UP,
    ),
    "auth": CommandEntry(
        "craze.cli.commands.auth.command:auth",
        "Connect the native agent to model providers.",
        _SET_UP,
        interrupt_exit=130,
    ),
    "trust": CommandEntry(
        "craze.cli.commands.trust:trust", "Let a folder's own agent configuration run.", _SET_UP
    ),
    "sandbox": CommandEntry(
        "craze.cli.commands.sandbox:sandbox", "Explain what the sandbox allows.", _SET_UP
    ),
    "service": CommandEntry(
        "craze.cli.commands.service:service", "Bring waiting work back at each login.", _SET_UP
    ),
    "doctor": CommandEntry(
        "craze.cli.commands.doctor:doctor",
        "Check craze's setup, and say how to fix what is wrong.",
        _SET_UP,
    ),
    "completion": CommandEntry(
        "craze.cli.commands.completion:completion",
        "Print a completion script.",
        _SET_UP,
        reads_config=False,
    ),
    "version": CommandEntry(
        "craze.cli.commands.version:version", "Print craze's version.", _SET_UP, reads_config=False
    ),
    "help": CommandEntry(
        "craze.cli.commands.help:show_help", "Describe a command.", _SET_UP, reads_config=False
    ),
    "mcp": CommandEntry(
        "craze.cli.commands.mcp:mcp",
        "Give another agent tools to delegate with, by MCP.",
        _PLUMBING,
    ),
    "serve": CommandEntry(
        "craze.cli.commands.serve:serve", "Host one session with no terminal.", _PLUMBING
    ),
    "acp": CommandEntry("craze.cli.commands.acp:acp", "Be an ACP agent, for an editor.", _PLUMBING),
    "bridge": CommandEntry(
        "craze.cli.commands.bridge:bridge",
        "Relay stdin and stdout to a session.",
        _PLUMBING,
        usage_exit=1,
        elsewhere="terminal",
    ),
    "hub": CommandEntry("craze.cli.commands.hub:hub", "Be the hub. Other commands start it."),
    "job": CommandEntry(
        "craze.cli.commands.job:job", "Keep a pool's job open.", reads_config=False
    ),
    "transfer": CommandEntry(
        "craze.cli.commands.transfer:transfer", "Answer the craze of another machine."
    ),
    "frame": CommandEntry(
        "craze.cli.commands.frame:frame", "Play keys into the interface and print it."
    ),
}
