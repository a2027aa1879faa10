"""Joining chunks as bytes says the same as reading them one by one."""

import json
from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st

from protocol.acp.chunk_runs import joined_chunks
from protocol.acp.updates import MESSAGE, THOUGHT, USER, read_chunk

texts = st.lists(st.sampled_from(['"', "\\", "\n", "a", "🙂", '"}}}}', '"content":{"text":"'])).map(
    "".join
)
extras = st.sampled_from([{}, {}, {"messageId": "1"}, {"_meta": {"content": {"text": "x"}}}])


def line(kind, text, extra=None, ascii_only=False):
    update = {**(extra or {}), "sessionUpdate": kind, "content": {"type": "text", "text": text}}
    message = {"method": "session/update", "params": {"sessionId": "s", "update": update}}
    return json.dumps(message, ensure_ascii=ascii_only).encode()


def received(lines):
    chunks = [read_chunk(json.loads(e)["params"]) if isinstance(e, bytes) else e for e in lines]
    runs = groupby(chunks, lambda chunk: (chunk[1], chunk[3]))
    return [(key, "".join(chunk[2] for chunk in run)) for key, run in runs]


@given(st.lists(st.builds(line, st.sampled_from([MESSAGE, THOUGHT]), texts, extras, st.booleans())))
def test_joining_changes_no_text(lines):
    assert received(joined_chunks(lines)) == received(lines)


def test_only_an_agents_well_formed_chunks_are_joined():
    good, prompt = line(MESSAGE, "a"), line(USER, "a")
    bad_escape, no_text = good.replace(b'"a"', rb'"\q"'), good.replace(b'"a"', b'"')
    request = b'{"id": 1, ' + good[1:]
    others = [bad_escape, no_text, prompt, prompt, request, good.replace(b"session/", b"other/")]
    for other in others:
        joined = joined_chunks([good, good, other, good])
        assert list(joined) == [("s", MESSAGE, "aa", None), other, ("s", MESSAGE, "a", None)]
