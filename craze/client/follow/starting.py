"""Handing a task to a new session, which is stopped again if it never gets the task."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile

import trio

from craze.client.connection import TurnedAway
from craze.client.follow.errand import Errand, Unfollowed
from craze.client.follow.patience import GRACE_SECONDS, GaveUp
from craze.client.follow.results import Result, Subject, bare_result
from craze.client.follow.seeing_through import see_through
from craze.client.follow.sending import MayHaveArrived, explained, further_rounds, prompted
from craze.client.follow.watch import Watch
from craze.client.place import Located
from craze.client.session import open_session
from craze.errors import Failure
from protocol.control.commands import Stop
from protocol.control.errors import Refusal
from protocol.control.launch import LaunchSpec
from protocol.frozen import frozen


@frozen
class NewSession:
    directory: str | None
    spec: LaunchSpec
    title: str = ""


async def start_and_follow(errand: Errand, new: NewSession, text: str) -> Result:
    return await further_rounds(errand, await _first_round(errand, new, text))


async def _first_round(errand: Errand, new: NewSession, text: str) -> Result:
    errand.known = Subject(provider=new.spec.provider, model=new.spec.model)
    try:
        async with errand.patience.guard() as guard:
            located = await errand.place.start(new.directory, new.spec, new.title)
            async with prompted(errand, guard, located, text) as watch:
                early = _notes_of_the_start(watch)
                result = await see_through(errand, watch, owned=True)
                return replace(result, notes=(*dict.fromkeys((*early, *result.notes)),))
    except (Unfollowed, MayHaveArrived):
        raise
    except GaveUp as gave_up:
        why = f"{gave_up} before the prompt was sent; {await _stop_again(errand)}"
        if gave_up.interrupted:
            return bare_result(errand.subject, "cancelled", why)
        raise Failure(why) from None
    except (Failure, Refusal) as error:
        if errand.located is None:
            raise
        raise Failure(f"{explained(errand, error)}; {await _stop_again(errand)}") from None


def _notes_of_the_start(watch: Watch) -> list[str]:
    """Such as that the agent has no such model. They came before the turn, which misses them."""
    entries = watch.session.mirror.model.main.entries[:]
    before = takewhile(lambda entry: entry.kind != "user", entries)
    return [entry.text for entry in before if entry.kind == "note" and entry.end == entry.at]


async def _stop_again(errand: Errand) -> str:
    """A cancelled start ends a host of this machine. Another machine's hub goes on without us."""
    if errand.located is None and errand.place.flags:
        return "a session may still start there, and will idle out"
    try:
        is_gone = errand.located is None or await _stop(errand, errand.located)
    except TurnedAway:
        return "the session it started could not be stopped, and will idle out"
    return f"the session it started was {'stopped' if is_gone else 'told to stop'}"


async def _stop(errand: Errand, located: Located) -> bool:
    grace = errand.patience.grace()
    with trio.move_on_after(GRACE_SECONDS), suppress(GaveUp):
        try:
            async with open_session(located.dialer, "cli", redial_pauses=()) as session:
                await session.call(Stop())
                async with grace.guard():
                    await session.over()
        except TurnedAway:
            raise
        except (Failure, Refusal):
            pass  # A host that cannot start leaves by itself.
        return True
    return False
