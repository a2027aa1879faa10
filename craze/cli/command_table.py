"""The table of commands. A command's module is imported only when it is run or described.

A command is a function, plain or async, whose parameters are its flags. It returns its exit code,
or nothing for 0, or raises `Failure`. A `cyclopts.App` of the same name gives it sub-commands.
"""


class CommandEntry:
    """Not a dataclass: importing those would take longer than all that comes before it.

    With `holds_signals`, it starts and sends nothing outside `count_signals`, and SIGTERM and
    SIGHUP mean the same to it as Ctrl+C.
    """

    def __init__(
        self,
        target: str,
        summary: str,
        *,
        hidden: bool = False,
        usage_exit: int = 2,
        interrupt_exit: int = 1,
        holds_signals: bool = False,
        reads_config: bool = True,
    ) -> None:
        self.target = target
        self.summary = summary
        self.hidden = hidden
        self.usage_exit = usage_exit
        self.interrupt_exit = interrupt_exit
        self.holds_signals = holds_signals
        self.reads_config = reads_config


FORGE_COMMANDS = ("runner", "task", "doc", "memory", "doctor")
"""The only ones that keep the forge's token in their environment."""
DEFAULT = CommandEntry(
    "craze.cli.commands.default:craze", "Run coding agents in sessions that outlive the terminal."
)
COMMANDS = {
    "prompt": CommandEntry(
        "craze.cli.commands.prompt.command:prompt",
        "Run one prompt without the interface and print the reply.",
        holds_signals=True,
    ),
    "new": CommandEntry(
        "craze.cli.commands.new:new", "Start a session in the background.", holds_signals=True
    ),
    "send": CommandEntry(
        "craze.cli.commands.send:send", "Give a session its next prompt.", holds_signals=True
    ),
    "wait": CommandEntry(
        "craze.cli.commands.wait:wait",
        "Follow a session's turn and print its result.",
        holds_signals=True,
    ),
    "result": CommandEntry(
        "craze.cli.commands.result:result",
        "Print the result of a session's turn.",
        holds_signals=True,
    ),
    "cancel": CommandEntry(
        "craze.cli.commands.cancel:cancel",
        "Cancel the turn that a session is working on.",
        holds_signals=True,
    ),
    "stop": CommandEntry(
        "craze.cli.commands.stop:stop",
        "End sessions. They can be loaded again.",
        holds_signals=True,
    ),
    "ps": CommandEntry(
        "craze.cli.commands.ps.command:ps", "List the running sessions, or the saved ones."
    ),
    "ls": CommandEntry("craze.cli.commands.ps.command:ps", "The same as ps.", hidden=True),
    "info": CommandEntry("craze.cli.commands.info:info", "Show all that is known of a session."),
    "logs": CommandEntry("craze.cli.commands.logs.command:logs", "Print a session's transcript."),
    "search": CommandEntry(
        "craze.cli.commands.search:search", "Find where something was said, in any session."
    ),
    "type": CommandEntry(
        "craze.cli.commands.type:type_text",
        "Interject in a turn, or else queue.",
        holds_signals=True,
    ),
    "status": CommandEntry("craze.cli.commands.status:status", "Set a session's one-line summary."),
    "update": CommandEntry(
        "craze.cli.commands.update:update", "Change a session's title, labels, star or parent."
    ),
    "delete": CommandEntry(
        "craze.cli.commands.delete:delete", "Stop sessions and hide them. This can be undone."
    ),
    "restore": CommandEntry("craze.cli.commands.delete:restore", "Bring a deleted session back."),
    "purge": CommandEntry(
        "craze.cli.commands.purge:purge", "Remove sessions and all their records, for good."
    ),
    "attach": CommandEntry("craze.cli.commands.attach:attach", "Join a running session."),
    "asks": CommandEntry(
        "craze.cli.commands.asks:asks",
        "List the permissions, questions and plans that wait for you.",
    ),
    "answer": CommandEntry(
        "craze.cli.commands.asks:answer", "Answer one of them, without attaching."
    ),
    "events": CommandEntry(
        "craze.cli.commands.events:events", "Print what happens to the sessions, as it happens."
    ),
    "msg": CommandEntry(
        "craze.cli.commands.msg.command:msg", "Send and read messages between sessions."
    ),
    "notify": CommandEntry("craze.cli.commands.notify:notify", "Show a notification."),
    "doctor": CommandEntry(
        "craze.cli.commands.doctor:doctor", "Check this machine's craze, and say how to mend it."
    ),
    "diff": CommandEntry("craze.cli.commands.diff:diff", "Show what a session changed."),
    "rewind": CommandEntry(
        "craze.cli.commands.rewind:rewind", "Put a session's files back as before one of its turns."
    ),
    "fork": CommandEntry(
        "craze.cli.commands.fork:fork",
        "Carry a session on in a copy of its files.",
        interrupt_exit=3,
    ),
    "runner": CommandEntry(
        "craze.cli.commands.runner:runner", "Do the issues that a team assigns on its forge."
    ),
    # An assignment's agent runs these three in its sandbox, where there is no config to read.
    "task": CommandEntry(
        "craze.cli.commands.task:task",
        "List, read and write the forge's issues.",
        reads_config=False,
    ),
    "doc": CommandEntry(
        "craze.cli.commands.doc:doc", "List and write the forge's wiki.", reads_config=False
    ),
    "memory": CommandEntry(
        "craze.cli.commands.memory:memory", "Keep notes for later assignments.", reads_config=False
    ),
    "sandbox": CommandEntry(
        "craze.cli.commands.sandbox:sandbox", "Explain what the sandbox allows."
    ),
    "trust": CommandEntry(
        "craze.cli.commands.trust:trust", "Let a folder's own agent configuration run."
    ),
    "serve": CommandEntry("craze.cli.commands.serve:serve", "Host one session with no terminal."),
    "providers": CommandEntry(
        "craze.cli.commands.providers:providers", "List the agents, and whether each can start."
    ),
    "bridge": CommandEntry(
        "craze.cli.commands.bridge:bridge", "Relay stdin and stdout to a session.", usage_exit=1
    ),
    "hub": CommandEntry(
        "craze.cli.commands.hub:hub", "Be the hub. Other commands start it.", hidden=True
    ),
    "auth": CommandEntry(
        "craze.cli.commands.auth.command:auth",
        "Connect the native agent to model providers.",
        interrupt_exit=130,
    ),
    "frame": CommandEntry(
        "craze.cli.commands.frame:frame", "Play keys into the interface and print it.", hidden=True
    ),
    "version": CommandEntry(
        "craze.cli.commands.about:version", "Print craze's version.", reads_config=False
    ),
    "completion": CommandEntry(
        "craze.cli.commands.about:completion", "Print a completion script.", reads_config=False
    ),
    "help": CommandEntry(
        "craze.cli.commands.about:show_help", "Describe a command.", reads_config=False
    ),
}
