"""What must hold after every run, judged from the journal and from what the users were told."""

from collections import Counter

from craze.store.journal_lines import DiagNote, EventLine
from craze.store.journal_reader import read_journal
from protocol.codec import from_json
from protocol.control.events import (
    AskEndEvent,
    Event,
    MetaEvent,
    PermissionEvent,
    PlanEvent,
    QuestionEvent,
    QueueEvent,
    SubagentEvent,
    TextEvent,
    TurnEvent,
    UserEvent,
)
from protocol.transcript.model import SessionModel
from protocol.transcript.snapshots import take_snapshot
from tests.simulation.sessions.outcomes import check_checks, check_results, check_unsent


def check(host, observed):
    lines = list(read_journal(host.config.journal_sync.journal.path))
    numbered = [line for line in lines if isinstance(line, EventLine)]
    assert [line.seq for line in numbered] == list(range(1, len(numbered) + 1)), "seqs have a gap"
    events = [from_json(Event, line.event) for line in numbered]
    fates = _fates(events, host.stop.cause)
    _check_prompts(fates, observed)
    _check_deliveries(events, fates, host.script)
    _check_images(observed, host.script)
    _check_turns(events, host.script)
    _check_asks(events, observed)
    _check_editor(events, observed)
    _check_limits(events, observed, host.script)
    _check_mode(events, host.config.session.launch.spec)
    _check_subagents(events)
    _check_views(events, observed, host.config.session.info.incarnation)
    _check_stop(lines, host)
    check_checks(events, observed, host.script)
    check_unsent(lines, events, observed, host.script, store := host.config.session.results)
    if store:
        check_results(events, store, host.config.session.info.incarnation)
    assert not observed.closed_unfenced, "the session closed before the fences were up"
    saw_the_end = any(saw for _, saw in observed.views)
    assert not (saw_the_end and host.stop.cause == "idle"), "an idle exit cut a client off"


def _fates(events, cause):
    """Follow each text through edits, rows and turns to its one fate."""
    fates, rows, armed, sent, unsent = Counter(), {}, None, None, set()
    for event in events:
        match event:
            case QueueEvent(queue=row, queue_change="queued"):
                rows[row.id] = row.text
                fates[row.text] -= bool(fates[row.text])  # A turn that was refused gave it back.
                unsent.discard(row.text)
            case QueueEvent(queue=row, queue_change="edited"):
                fates[rows[row.id]] += rows[row.id] != row.text  # Or it only got a check.
                rows[row.id] = row.text
            case QueueEvent(queue=row, queue_change="removed"):
                fates[rows.pop(row.id)] += 1
            case QueueEvent(queue=row, queue_change="sent"):
                sent = rows.pop(row.id)
            case TurnEvent(turn=turn) if turn.phase == "started":
                assert sent in (None, turn.text), f"{sent} left the queue and did not run"
                fates[turn.text] += turn.text not in unsent
                unsent.discard(turn.text)
                sent, armed = None, None if turn.origin == "send_now" else armed
            case MetaEvent(state=state) if state.unsent and not event.cause:
                unsent |= {row.text for row in state.unsent.rows}
            case MetaEvent(state=state) if state.send_now is not None:
                if armed and not armed.from_row:
                    fates[armed.text] += 1
                armed = state.send_now if state.send_now.armed else None
    assert not (rows and cause in ("idle", "session.stop")), f"{rows} vanished at the stop"
    fates.update(rows.values())
    return fates


def _check_prompts(fates, observed):
    assert all(fates[text] == 1 for text in observed.accepted), f"lost or repeated: {fates}"
    assert not any(fates[text] for text in observed.refused), "a refused prompt ran"
    assert not observed.unheard, f"the reply to {observed.unheard} overtook its events"


def _check_deliveries(events, fates, script):
    """The host's word that a turn ran, against the agent's."""
    assert len(set(script.prompts)) == len(script.prompts), "the agent got a prompt twice"
    turns = [event.turn for event in events if isinstance(event, TurnEvent)]
    texts = {turn.id: turn.text for turn in turns if turn.phase == "started"}
    rounds = {event.text for event in events if isinstance(event, UserEvent)}
    assert set(script.prompts) <= {*texts.values(), *rounds}, "the agent got a prompt of no turn"
    assert not script.unrecorded, "the agent got a prompt before its checkpoint"
    for text in (texts[turn.id] for turn in turns if turn.stop_reason == "end_turn"):
        if text.startswith("check"):  # It began with its check.
            continue
        ending = script.endings.get(text)
        assert ending, f"the agent never finished {text}"
        assert ending.stop_reason == "end_turn", f"{text} has the ending of another turn"
        # One that the agent gave back runs by itself, or follows the prompt to go on.
        carried = Counter(part for each in script.heard for part in each.split("\n\n")[1:])
        assert all(fates[each] + carried[each] == 1 for each in ending.unused_interjections), (
            "an interjection that the agent gave back was lost or repeated"
        )


def _check_images(observed, script):
    """They stay with their prompt in the queue, and when it is kept as unsent and sent again."""
    for text, images in script.images.items():
        assert images == observed.images.get(text, images), f"{text} lost its images"


def _check_turns(events, script):
    marks = [(event.turn.id, event.turn.phase) for event in events if isinstance(event, TurnEvent)]
    paired = [
        (f"turn-{n + 1}", phase) for n in range(len(marks) // 2) for phase in ("started", "ended")
    ]
    assert marks == paired, "turns overlap, or one did not end"
    assert not script.overlaps, "the agent got a prompt during a turn"


def _check_asks(events, observed):
    opened = [event.permission.id for event in events if isinstance(event, PermissionEvent)]
    opened += [event.plan.id for event in events if isinstance(event, PlanEvent)]
    opened += [event.question.id for event in events if isinstance(event, QuestionEvent)]
    ended = [
        event.ask.id for event in events if isinstance(event, AskEndEvent) and not event.ask.body
    ]
    assert sorted(opened) == sorted(ended), "an ask did not end exactly once"
    endings = {event.ask.id: event.ask for event in events if isinstance(event, AskEndEvent)}
    for ask_id, words in observed.answers:
        assert endings[ask_id].reason == words, f"{words} was confirmed, and another answer counted"


def _check_editor(events, observed):
    """What an editor was told and shown, against the last turn that its prompt had."""
    endings, words, text = {}, 0, ""
    for event in events:
        match event:
            case TextEvent():
                words += event.text.count("word ")
            case TurnEvent(turn=turn) if turn.phase == "started":
                text = turn.text
            case TurnEvent(turn=turn):
                endings[text] = (turn.stop_reason == "end_turn" and not turn.err), words
    changes = [event for event in events if isinstance(event, QueueEvent)]
    last_changes = {event.queue.id: event for event in changes}
    first_rows = {event.queue.text: event.queue.id for event in reversed(changes)}
    for text, reason in observed.stop_reasons.items():
        # Another client may edit its row, or send it again once it has been taken out.
        last = last_changes.get(first_rows.get(text))
        ran_as = text if last is None else last.queue_change == "sent" and last.queue.text
        is_done, words = endings.get(ran_as, (False, 0))
        assert is_done == (reason == "end_turn"), f"an editor heard {reason} for {text}"
        assert observed.words_shown.get(text, words) == words, "an editor's text is not the host's"


def _check_limits(events, observed, script):
    assert not script.misapplied, "an agent kept running under limits that needed a restart"
    approved = any(map(_is_approved_by_craze, events))
    assert not approved or observed.loosened, "craze approved, though no user had let it"


def _check_mode(events, spec):
    """In plan or ask mode craze approves nothing, whatever mode the agent enters by itself."""
    for event in events if spec.mode else ():
        match event:
            case MetaEvent(state=state) if event.cause and state.mode:
                return
            case AskEndEvent(ask=ask) if event.cause and ask.accepted:
                return
        assert not _is_approved_by_craze(event), f"craze approved in {spec.mode} mode"


def _is_approved_by_craze(event):
    ask = event.ask if isinstance(event, AskEndEvent) else None
    return ask and ask.by == "policy" and (ask.option_id == "allow" or ask.accepted)


def _check_subagents(events):
    last = {e.subagent.id: e.subagent_change for e in events if isinstance(e, SubagentEvent)}
    assert set(last.values()) <= {"finished"}, "a sub-agent never ended"


def _check_views(events, observed, incarnation):
    model = SessionModel(incarnation)
    for view, saw_the_end in sorted(observed.views, key=lambda each: each[0].seq):
        assert not saw_the_end or view.seq == len(events), "the end came before the last event"
        for event in events[model.seq : view.seq]:
            model.fold(model.seq + 1, event)
        assert _whole(view) == _whole(model), "a client's fold differs from the host's"


def _whole(model):
    return take_snapshot(model, 2**23)


def _check_stop(lines, host):
    stops = [
        n for n, line in enumerate(lines) if isinstance(line, DiagNote) and line.kind == "host_stop"
    ]
    assert host.stop.cause != "the test is over", "a host with nothing to do lived on"
    assert len(stops) == 1, "the stop did not run exactly once"
    closing = [
        n
        for n, line in enumerate(lines)
        if isinstance(line, EventLine) and "'closing'" in repr(line.event)
    ]
    assert all(n > stops[0] for n in closing), "the session closed before the stop was noted"
    assert not (closing and host.stop.cause == "idle"), "an idle exit cut work off"
    assert not any(run.alive for run in host.script.runs), "an agent outlived the host"
