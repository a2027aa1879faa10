"""The readers of files: craze's own records after damage, and the settings that a project has."""

import json
import math
from contextlib import suppress
from pathlib import Path

from craze.agents.native.mcp.project import servers_in
from craze.agents.trust.sources import EnvFile, PromptFiles, SettingsFile, findings_in
from craze.errors import Failure
from craze.forge.profiles import Profile, checked_profile
from craze.runner.leases import Lease
from craze.runner.record import Assignment
from craze.store.ci_records import CiRecord
from craze.store.config import interpret
from craze.store.deferred import DeferredStore
from craze.store.devices import Pairings
from craze.store.landings import Landing
from craze.store.private_records import read_private, write_private
from craze.store.reviews import ReviewRecord
from craze.store.routines import Routine
from craze.store.usage_limits import AccountLimit
from craze.tasks.deferred.rules import Situation, due_records, next_due_time
from craze.workspace.trust import _Record as TrustRecord
from protocol.codec import DecodeError, decode, encode
from tests.fuzz.outside import sealed
from tests.fuzz.shaping import as_bytes, damaged_sample, edited
from tests.fuzz.text_targets import CONTROL, JSON

AT = "2026-01-02T03:04:05Z"


def _sample(folder, name):
    return json.loads((Path(__file__).parents[1] / folder / f"samples/{name}-1.json").read_bytes())


COMMENT = {"id": 1, "side": "new", "first": 1, "last": 2, "at": AT}
RECORDS = {
    Pairings: _sample("store", "web"),
    Landing: _sample("store", "landing"),
    AccountLimit: _sample("store", "usage-limit"),
    TrustRecord: _sample("store", "trust"),
    Profile: _sample("runner", "profile"),
    Assignment: _sample("runner", "assignment"),
    CiRecord: _sample("runner", "pull"),
    ReviewRecord: {
        "version": 1,
        "comments": [COMMENT | dict.fromkeys(("path", "source", "text", "excerpt"), "a")],
        "viewed": [{"path": "a", "fingerprint": "f"}],
    },
    Routine: {
        **dict.fromkeys(("name", "cron", "directory", "prompt"), "a"),
        "version": 1,
        "spec": {},
        "check": {"command": "c"},
        "runs": [{"at": AT}],
    },
}
DEFERRED = _sample("store", "deferred")
WAITING = [DEFERRED, {**DEFERRED, "when": {"notBefore": AT}, "action": {"type": "land"}}]
LEASE = {"claim": "c", "renewedAt": 1.5, "seconds": 300, "takeovers": 1, "accounts": ["a"]}


def _save(path, text):
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    path.write_bytes(as_bytes(text))


def stored_records(data):
    """A record is refused in one line, or else it can be saved again without loss."""
    index, members = damaged_sample(list(RECORDS.values()), data)
    kind = list(RECORDS)[index]
    with sealed() as home:
        _save(path := home / "record.json", json.dumps(members))
        try:
            record = read_private(kind, path, 1)
        except Failure:
            assert data[2:], "a sound record was refused"
            return
        write_private(path, record)
        assert read_private(kind, path, 1) == record
        if kind is Profile:
            with suppress(Failure):
                checked_profile(record)


def deferred_records(data):
    """A damaged record is named, and never trips the scheduler."""
    with sealed():
        store = DeferredStore()
        _save(store.folder / "task-b.json", json.dumps(damaged_sample(WAITING, data)[1]))
        listing = store.listing()
    assert len(listing.records) + len(listing.problems) == 1
    situation = Situation(now=1e9, completed={"a"})
    assert all(each.is_pending for each in due_records(listing.records, situation))
    assert next_due_time(listing.records, situation) > situation.now


def leases(data):
    with suppress(DecodeError):
        lease = decode(Lease, json.dumps(damaged_sample([LEASE], data)[1]).encode())
        assert not math.isnan(lease.expires_at)
        assert decode(Lease, encode(lease)) == lease


WORDS = (*JSON, "//", "/*", "*/", "\n", "\r", "\ufeff", "\u2028", "\\", "${", "{env:", "---\n", "`")
PROJECT_FILES = (
    (SettingsFile("a.json", "theme"), '{"theme": "t", // c\n"hooks": {"a": ["b"]}, "c": [{}],}'),
    (SettingsFile("a.toml", "theme"), 'theme = "t"\n[hooks]\na = ["b"]\n[[c]]\nd = 1'),
    (PromptFiles("a.md"), "---\nname: n\nhooks: a\n---\nRun !`ls` and !{ls}.\n"),
    (EnvFile(".env"), "A=b\nexport LD_PRELOAD = a.so\n"),
)
MCP_SERVERS = {
    "a": {"command": "c", "args": ["${A}", "${B:-b}"], "env": {"A": "b"}},
    "b": {"type": "http", "url": "https://mcp.test/${A}", "headers": {"A": "b"}},
}


CONFIG_TABLES = (
    {"pools": {"a": {"engine": "nomad", "args": ["a"], "cpu": 1, "idle": "1m", "env": ["A"]}}},
    {"pools": {"a": {"engine": "kubernetes", "image": "i", "memory": 1, "config": "~/c"}}},
    {"sandbox": {"network": ["*.a.test:1"], "runner_network": ["a.test"], "hide": ["~/a"]}},
    {"max_daily_cost": 5, "max_daily_tokens": "1M", "max_working": 2, "purge_after": "30d"},
    {"land": {"check": "c"}, "worktree": {"teardown": "t"}, "webfetch": {"allow_private": ["a"]}},
    {"agents": {"a": {"command": "a 'b'", "fallback": ["b"], "state": ["~/a"], "env": {"A": "b"}}}},
    {"integrations": {"a": {"description": "d", "tool": "t", "argument": "a"}}},
    {"notifications": {"ntfy_url": "https://a.test/t", "ntfy_token": "t", "web_url": "https://a"}},
)


def config_tables(data):
    """A mistake in a table that is otherwise right costs one line."""
    if isinstance(document := damaged_sample(CONFIG_TABLES, data)[1], dict):
        with sealed():
            assert all(problem.isprintable() for problem in interpret(document, {}).problems)


def trust_files(data):
    """Settings that plain JSON reads as having a hook always need trust."""
    source, _ = PROJECT_FILES[sum(data[:1]) % len(PROJECT_FILES)]
    text = edited([each[1] for each in PROJECT_FILES], data, WORDS)
    with sealed() as home:
        _save(home / source.path, text)
        findings = list(findings_in(home, source))
    assert findings or data[3:]
    try:
        has_hook = source.path == "a.json" and json.loads(text)["hooks"]["a"] == ["b"]
    except (ValueError, LookupError, TypeError, RecursionError):
        return
    assert findings or not has_hook


def project_servers(data):
    """A server of `.mcp.json` is one that can be started, or a line says why it is left out."""
    document = json.dumps(damaged_sample([{"mcpServers": MCP_SERVERS}], data[:5])[1])
    content, problems = as_bytes(edited([document], data[4:], WORDS)), []
    servers = servers_in(Path(".mcp.json"), {"A": "a"}, problems, lambda *_: content)
    assert not CONTROL.search("".join(problems))
    for server in servers.values():
        if hasattr(server, "command"):
            assert "\0" not in "".join([*server.command, *server.args, *server.env.values()])
