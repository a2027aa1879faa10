"""`craze events`: what happens to this machine's sessions, as it happens."""

from typing import Annotated

from cyclopts import App, Parameter

events = App(name="events", version_flags=())


@events.default
async def stream(
    *, json: Annotated[bool, Parameter(help="Print each event as a line of JSON.")] = False
) -> None:
    from craze.cli.commands.events_stream import print_events

    await print_events(json=json)


for _name, _summary in {
    "follow": "Forward a child session's events to its parent.",
    "unfollow": "Stop forwarding them.",
    "following": "List what is forwarded.",
}.items():
    events.command(f"craze.cli.commands.events_follow:{_name}", name=_name, help=_summary)
