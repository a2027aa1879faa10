"""What must hold of checks, stored results and unsent prompts after every run."""

import re
from collections import Counter

from craze.store.journal_lines import PromptEndNote, PromptNote
from protocol.control.events import (
    AskEndEvent,
    ForeignTurnEvent,
    MetaEvent,
    PlanEvent,
    QueueEvent,
    TurnEvent,
)
from protocol.control.results import ResultQuery
from protocol.transcript.results import status_of
from tests.simulation.sessions.user import ROUNDS


def check_checks(events, observed, script):
    checks = script.checks
    assert not checks.running, "a check outlived the host"
    assert not checks.overlaps, "two checks ran at once"
    assert not script.during_check, "the agent got a prompt during a check"
    for started, ended in _turns(events):
        assert ended.check or started.text not in observed.checked, f"{started.text} lost its check"
        if report := ended.check:
            runs = checks.exit_codes.get(report.command, [])
            assert len(runs) <= ROUNDS, f"{report.command} ran more often than it might"
            assert 0 not in runs[:-1], f"{report.command} ran again after it had passed"
            assert not report.passed or runs[-1:] == [0], f"{report.command} never passed"
            assert report.passed or status_of(ended) != "completed", (
                f"{started.text} counts as completed, and its check has not passed"
            )
            if ended.err == "the check did not pass":
                assert report.rounds == ROUNDS, f"{started.text} was denied a round"


def check_results(events, store, incarnation):
    assert store.state().running is None, "a stored turn never ended"
    at_a_plan = _turns_stopped_at_a_plan(events)
    for _, ended in _turns(events):
        status = status_of(ended, returned_plan=ended.id in at_a_plan)
        stored = store.result(ResultQuery(incarnation=incarnation, turn=ended.id))
        assert stored, f"{ended.id} has no stored result"
        assert (stored.status, stored.check) == (status, ended.check), (
            f"the stored result of {ended.id} is not what its watchers saw"
        )


def _turns_stopped_at_a_plan(events):
    """Nobody can accept an unattended session's plan, so the plan is the turn's result."""
    stopped, turn_id, in_wake = set(), "", False
    for event in events:
        match event:
            case TurnEvent(turn=turn):
                turn_id = turn.id if turn.phase == "started" else ""
            case ForeignTurnEvent(foreign_turn=wake):
                in_wake = wake.running
            case PlanEvent(plan=plan) if plan.auto and not in_wake:
                stopped.add(turn_id)
    return stopped


def check_unsent(lines, events, observed, script, store):
    """A prompt that was accepted goes to the agent, is withdrawn by a user, or is kept."""
    kept, withdrawn, rows, causes, armed = {}, set(), {}, set(), ""
    for event in events:
        match event:
            case QueueEvent(queue=row, queue_change=change):
                if change in ("edited", "removed") and event.cause:
                    withdrawn |= {rows[row.id]} - ({row.text} if change == "edited" else set())
                is_back = change == "queued" and row.text in kept.values()
                assert event.cause or not is_back, f"{row.text} was queued again by itself"
                rows[row.id] = row.text
            case TurnEvent(turn=turn) if turn.text in kept.values():
                assert event.cause, f"{turn.text} ran by itself"
            case MetaEvent(state=state) if state.unsent:
                now = {row.id: row.text for row in state.unsent.rows}
                assert event.cause or kept.keys() <= now.keys(), "an unsent prompt vanished"
                if event.cause not in causes:  # It was discarded, and not sent again.
                    withdrawn |= {kept[each] for each in kept.keys() - now.keys()}
                kept = now
            case MetaEvent(state=state) if state.send_now:
                withdrawn |= {armed} if state.reason == "withdrawn" else set()
                armed = state.send_now.text
        causes.add(event.cause)
    # A prompt that was refused once can be handed over again, to an agent that then dies.
    handed_over = Counter(line.text for line in lines if isinstance(line, PromptNote))
    handed_over -= script.refused - _cut_off_with_the_agent(lines)
    ran = {started.text for started, ended in _turns(events) if _had_its_turn(started, ended)}
    safe = {*script.prompts, *handed_over, *ran, *withdrawn, *kept.values()}
    assert set(observed.accepted) <= safe, f"{set(observed.accepted) - safe} vanished unsent"
    assert not set(kept.values()) & set(script.prompts), "a prompt that ran is kept as unsent"
    _check_words(events, script, safe)
    if store:
        prompts = store.prompts()
        assert {each.id: each.row.text for each in prompts.unsent} == kept, "unsent, and not stored"
        assert not prompts.waiting, "a prompt is stored as waiting for a host that has gone"


def _cut_off_with_the_agent(lines):
    """The prompt that a stop found with the agent. A refusal that was on its way is never read."""
    notes = [line for line in lines if isinstance(line, PromptNote | PromptEndNote)]
    is_cut_off = len(notes) > 1 and getattr(notes[-1], "stop_reason", "") == "closing"
    return Counter([notes[-2].text] if is_cut_off else [])


def _check_words(events, script, safe):
    """What a person typed with an answer reaches the agent once, or is kept like any prompt."""
    endings = [event.ask for event in events if isinstance(event, AskEndEvent)]
    typed = {words for each in endings for words in (each.reason, *(each.texts or {}).values())}
    heard = Counter(_words_in(script.heard))
    lost = {*_words_in(typed)} - {*heard, *_words_in(safe)}
    assert not lost, f"the answer {lost} never reached the agent"
    assert max(heard.values(), default=0) <= 1, f"the agent heard an answer twice: {heard}"


def _words_in(texts):
    return re.findall(r"words-\d+", " ".join(texts))


def _had_its_turn(started, ended):
    return ended.stop_reason == "cancelled" or started.text.startswith("check")


def _turns(events):
    turns = [event.turn for event in events if isinstance(event, TurnEvent)]
    return list(zip(turns[::2], turns[1::2], strict=True))
