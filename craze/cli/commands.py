"""The table of commands. A command's module is imported only when it is run or described.

A command is a function, plain or async, whose parameters are its flags. It returns its exit code,
or nothing for 0, or raises `Failure`. A `cyclopts.App` of the same name gives it sub-commands.
"""


class Command:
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
        self.target = f"craze.cli.{target}"
        self.summary = summary
        self.hidden = hidden
        self.usage_exit = usage_exit
        self.interrupt_exit = interrupt_exit
        self.holds_signals = holds_signals
        self.reads_config = reads_config


FORGE_COMMANDS = ("runner", "task", "doc", "memory", "doctor")
"""The only ones that keep the forge's token in their environment."""
DEFAULT = Command(
    "terminal.default:craze", "Run coding agents in sessions that outlive the terminal."
)
COMMANDS = {
    "prompt": Command(
        "prompt.command:prompt",
        "Run one prompt without the interface and print the reply.",
        holds_signals=True,
    ),
    "new": Command("delegation.new:new", "Start a session in the background.", holds_signals=True),
    "send": Command("delegation.send:send", "Give a session its next prompt.", holds_signals=True),
    "wait": Command(
        "delegation.wait:wait", "Follow a session's turn and print its result.", holds_signals=True
    ),
    "result": Command(
        "delegation.result:result", "Print the result of a session's turn.", holds_signals=True
    ),
    "cancel": Command(
        "delegation.cancel:cancel",
        "Cancel the turn that a session is working on.",
        holds_signals=True,
    ),
    "stop": Command(
        "delegation.stop:stop", "End sessions. They can be loaded again.", holds_signals=True
    ),
    "ps": Command("ps.command:ps", "List the running sessions, or the saved ones."),
    "ls": Command("ps.command:ps", "The same as ps.", hidden=True),
    "info": Command("records.info:info", "Show all that is known of a session."),
    "logs": Command("records.logs:logs", "Print a session's transcript."),
    "search": Command("records.search:search", "Find where something was said, in any session."),
    "type": Command(
        "delegation.type:type_text", "Interject in a turn, or else queue.", holds_signals=True
    ),
    "status": Command("records.status:status", "Set a session's one-line summary."),
    "update": Command("records.update:update", "Change a session's title, labels, star or parent."),
    "delete": Command("records.delete:delete", "Stop sessions and hide them. This can be undone."),
    "restore": Command("records.delete:restore", "Bring a deleted session back."),
    "purge": Command("records.purge:purge", "Remove sessions and all their records, for good."),
    "attach": Command("terminal.attach:attach", "Join a running session."),
    "asks": Command(
        "monitoring.asks:asks", "List the permissions, questions and plans that wait for you."
    ),
    "answer": Command("monitoring.asks:answer", "Answer one of them, without attaching."),
    "events": Command(
        "monitoring.events:events", "Print what happens to the sessions, as it happens."
    ),
    "msg": Command("monitoring.msg:msg", "Send and read messages between sessions."),
    "notify": Command("monitoring.notify:notify", "Show a notification."),
    "doctor": Command(
        "monitoring.doctor:doctor", "Check this machine's craze, and say how to mend it."
    ),
    "diff": Command("workspace.diff:diff", "Show what a session changed."),
    "rewind": Command(
        "workspace.rewind:rewind", "Put a session's files back as before one of its turns."
    ),
    "fork": Command(
        "workspace.fork:fork", "Carry a session on in a copy of its files.", interrupt_exit=3
    ),
    "runner": Command("forge.runner:runner", "Do the issues that a team assigns on its forge."),
    # An assignment's agent runs these three in its sandbox, where there is no config to read.
    "task": Command(
        "forge.task:task", "List, read and write the forge's issues.", reads_config=False
    ),
    "doc": Command("forge.doc:doc", "List and write the forge's wiki.", reads_config=False),
    "memory": Command(
        "forge.memory:memory", "Keep notes for later assignments.", reads_config=False
    ),
    "sandbox": Command("workspace.sandbox:sandbox", "Explain what the sandbox allows."),
    "trust": Command("workspace.trust:trust", "Let a folder's own agent configuration run."),
    "serve": Command("servers.serve:serve", "Host one session with no terminal."),
    "providers": Command(
        "agents.providers:providers", "List the agents, and whether each can start."
    ),
    "bridge": Command(
        "servers.bridge:bridge", "Relay stdin and stdout to a session.", usage_exit=1
    ),
    "hub": Command("servers.hub:hub", "Be the hub. Other commands start it.", hidden=True),
    "auth": Command(
        "agents.auth:auth", "Connect the native agent to model providers.", interrupt_exit=130
    ),
    "frame": Command(
        "terminal.frame:frame", "Play keys into the interface and print it.", hidden=True
    ),
    "version": Command("about:version", "Print craze's version.", reads_config=False),
    "completion": Command("about:completion", "Print a completion script.", reads_config=False),
    "help": Command("about:show_help", "Describe a command.", reads_config=False),
}
