"""The ChatGPT sign-in, against an issuer on loopback."""

import json
import socket
import stat
from dataclasses import replace
from urllib.parse import urlsplit

import psutil
import pytest
import trio

from craze.errors import Failure
from craze.llm.auth.browser import opener
from craze.llm.auth.issuer import StepFailed
from craze.llm.auth.redirect import BadPaste, check_paste
from craze.llm.auth.sign_in import new_log, open_sign_in
from craze.llm.models.table_loader import readiness
from craze.system.http import HttpClient
from craze.system.locks import try_lock
from tests.support.issuer import CLIENT, EMAIL, SUBJECT, TOKEN_PATH, query_of

# A stopped clock keeps the log's one second from passing on a loaded machine.
pytestmark = pytest.mark.usefixtures("mock_clock")
DISCOVERY = "/.well-known/openid-configuration"


def records(log):
    dropped = ("time", "surface", "attempt", "elapsed_ms")
    lines = map(json.loads, log.path.read_text().splitlines())
    return [{key: value for key, value in line.items() if key not in dropped} for line in lines]


async def visit(address):
    async with HttpClient() as http:
        return (await http.fetch("GET", address, {}, within=60, limit=1024)).status


def listening_ports():
    return [c.laddr.port for c in psutil.Process().net_connections() if c.status == "LISTEN"]


async def by_paste(issuer, log=None, **changes):
    async with open_sign_in(log or new_log("cli"), listen=False) as attempt:
        assert attempt.paste(issuer.approve(attempt.address, **changes)) is None
        return query_of(attempt.address), await attempt.finish()


async def test_a_first_sign_in_through_the_listener(issuer, account):
    log = new_log("tui")
    async with open_sign_in(log, port=0) as attempt:
        stale, redirect = (issuer.approve(attempt.address, **c) for c in ({"state": "old"}, {}))
        others = (stale, stale, attempt.redirect_uri, f"{attempt.redirect_uri}/favicon.ico")
        assert [await visit(each) for each in others] == [400, 400, 400, 404]
        assert attempt.other_attempt.is_set()
        assert [await visit(redirect), await visit(redirect)] == [200, 410]
        assert await attempt.finish() == (EMAIL, True, True)
        assert await attempt.fetch_models() == ["chatgpt/gpt-6.1-sol", "chatgpt/gpt-5.6-sol"]
        assert urlsplit(redirect).port in listening_ports()
    assert urlsplit(redirect).port not in listening_ports()
    assert query_of(attempt.address)["agent_name_hint"] == "craze"
    assert readiness().state == "ready"
    assert [record["event"] for record in records(log)] == [
        *("begin", "listener_refused", "listener_refused", "redirect_received"),
        *("listener_refused", "listener_refusals", "signed_in", "models_fetched"),
    ]
    text = log.path.read_text()
    assert not [s for s in (*issuer.secrets, CLIENT, EMAIL, SUBJECT, "invalid") if s in text]
    files = [log.path, *account.directory.iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


async def test_a_later_sign_in_reuses_the_registration(issuer):
    first, _ = await by_paste(issuer)
    second, outcome = await by_paste(issuer)
    assert (second["client_id"], second["login_hint"]) == (CLIENT, EMAIL)
    assert second["ext_agent_host_id"] == first["ext_agent_host_id"]
    assert not {"prompt", "agent_name_hint"} & set(second)
    assert second["state"] != first["state"]
    assert not outcome.shows_notice


async def test_a_busy_port_stops_only_a_first_sign_in_from_listening(issuer):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        async with open_sign_in(new_log("cli"), port=port) as first:
            first.paste(issuer.approve(first.address))
            await first.finish()
        async with open_sign_in(log := new_log("cli"), port=port) as second:
            second.cancel_reason = "esc"
    assert first.why_not_listening.endswith(f"another program is using 127.0.0.1:{port}.")
    assert second.listening
    assert second.redirect_uri != first.redirect_uri
    assert records(log)[-2]["reason"] == "port_busy"
    assert records(log)[-1] == {"event": "cancelled", "reason": "esc"}


async def test_without_the_plan_no_tokens_are_kept_and_consent_is_asked_again(issuer, account):
    await by_paste(issuer)
    issuer.granted = {"scope": "openid email"}
    _, outcome = await by_paste(issuer)
    assert (outcome.plan_usage, account.has_tokens()) == (False, False)
    assert readiness()[:2] == ("needs_setup", "ChatGPT plan usage is off")
    assert (await by_paste(issuer))[0]["prompt"] == "consent"


async def outcome_of_failing(issuer, **changes):
    with pytest.raises(StepFailed) as caught:
        await by_paste(issuer, log := new_log("cli"), **changes)
    return str(caught.value), records(log)[-1]


@pytest.mark.parametrize(
    ("claims", "check"),
    [
        ({"iss": "https://elsewhere.example"}, "iss"),
        ({"aud": "another"}, "aud"),
        ({"exp": 1}, "exp"),
        ({"nonce": "replayed"}, "nonce"),
        ({"sub": ""}, "subject"),
        ({}, "signature"),
    ],
)
async def test_a_bad_id_token_stores_nothing(issuer, account, claims, check):
    issuer.claims, issuer.signer = claims, "ours" if claims else "theirs"
    said, record = await outcome_of_failing(issuer)
    assert (said, record["check"]) == (f"id_token: it failed the {check} check", check)
    assert not account.has_tokens()
    assert not account.registration_path.exists()


@pytest.mark.parametrize(
    ("changes", "answers", "said", "logged"),
    [
        (
            {"error": "access_denied"},
            {},
            "authorize: the sign-in was declined in the browser",
            None,
        ),
        ({"error": "\x1b[2J"}, {}, "authorize: ChatGPT refused (unrecognised)", "refused"),
        ({"code": None}, {}, "redirect: it holds no code", "bad_redirect"),
        ({"client_id": None}, {}, "redirect: it holds no client id", "bad_redirect"),
        ({"code": "wrong"}, {}, "exchange: HTTP 400 (invalid_grant)", "refused"),
        ({}, {TOKEN_PATH: (500, {"error": "a secret"})}, "exchange: HTTP 500", "refused"),
        ({}, {TOKEN_PATH: (200, b"<html>")}, "exchange: the reply is not", "bad_reply"),
        ({}, {TOKEN_PATH: (302, {})}, "exchange: HTTP 302", "http_redirect"),
        ({}, {DISCOVERY: (200, {"jwks_uri": "keys"})}, "discovery: it names no", "bad_reply"),
        ({}, {"/keys": (200, {"keys": [{"kid": "k1"}]})}, "id_token: it failed", "id_token"),
    ],
)
async def test_each_failure_names_its_step(issuer, account, changes, answers, said, logged):
    issuer.answers = answers
    text, record = await outcome_of_failing(issuer, **changes)
    assert text.startswith(said)
    assert (record["event"], record.get("class")) == ("failed" if logged else "declined", logged)
    assert not account.has_tokens()


async def test_another_account_or_client_leaves_the_sign_in_as_it_was(issuer, account):
    await by_paste(issuer)
    before = account.tokens()
    assert (await outcome_of_failing(issuer, client_id="x"))[
        0
    ] == "redirect: it names another client"
    issuer.claims = {"sub": "someone-else"}
    assert (await outcome_of_failing(issuer))[1]["check"] == "subject"
    assert account.tokens() == before


async def test_a_client_that_the_service_forgot_registers_again(issuer, account):
    await by_paste(issuer)
    account.save_registration(replace(account.registration(), client_id="forgotten"))
    assert (await outcome_of_failing(issuer))[0] == "exchange: HTTP 401 (invalid_client)"
    assert (await by_paste(issuer))[0]["client_id"] == "dynamic_agent_client"


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        ("sk-0123456789", BadPaste("not_address")),
        ("http://127.0.0.1:port/", BadPaste("not_address")),
        ("x" * 20_000, BadPaste("too_long")),
        ("https://127.0.0.1:1455/auth/callback?state=s", BadPaste("mismatch", "scheme")),
        ("http://u@127.0.0.1:1455/auth/callback?state=s", BadPaste("mismatch", "userinfo")),
        ("http://localhost:1455/auth/callback?state=s", BadPaste("mismatch", "host")),
        ("http://127.0.0.1:1456/auth/callback?state=s", BadPaste("mismatch", "port")),
        ("http://127.0.0.1:1455/auth?state=s", BadPaste("mismatch", "path")),
        ("http://127.0.0.1:1455/auth/callback?state=é&error=x", BadPaste("mismatch", "state")),
    ],
    ids=lambda value: str(value)[:50],
)
def test_pastes_that_are_refused(line, refusal):
    assert check_paste(line, 1455, "s") == refusal


@pytest.mark.parametrize(
    "value", ["https://127.0.0.1:9", "http://localhost:9", "http://127.0.0.1:9/x", "nonsense"]
)
async def test_a_wrong_stand_in_never_falls_through(monkeypatch, value):
    monkeypatch.setenv("CRAZE_TEST_CHATGPT_ISSUER", value)
    with pytest.raises(Failure, match=r"^CRAZE_TEST_CHATGPT_ISSUER must"):
        async with open_sign_in(log := new_log("cli"), listen=False):
            pass
    assert records(log) == [{"event": "failed", "step": "begin", "class": "config"}]


@pytest.mark.parametrize(
    ("environ", "platform", "program"),
    [
        ({"DISPLAY": ":0"}, "linux", "xdg-open"),
        ({}, "linux", ""),
        ({}, "darwin", "open"),
        ({"DISPLAY": ":0", "SSH_CONNECTION": "x"}, "linux", ""),
    ],
)
def test_a_browser_opens_only_on_a_desktop(environ, platform, program):
    assert opener(environ, platform) == program


async def test_the_log_takes_only_its_own_words_and_rotates_once():
    log = new_log("cli")
    log.path.parent.mkdir(0o700, parents=True)
    log.path.write_bytes(b"x" * 2**20)
    async with log.writing_in_background():
        log.record("failed", {"code": "sk-secret", "status": "400"})
    assert records(log) == [{"event": "failed", "code": "invalid", "status": "invalid"}]
    assert log.path.with_name("signin.log.1").stat().st_size == 2**20
    assert log.note == ""


@pytest.mark.parametrize("trouble", ["link", "shared", "busy"])
async def test_a_log_that_cannot_be_kept_is_a_note(tmp_path, trouble):
    log = new_log("cli")
    log.path.parent.mkdir(0o700, parents=True)
    if trouble == "link":
        log.path.symlink_to(tmp_path / "elsewhere")
    if trouble == "shared":
        log.path.parent.chmod(0o777)
    with try_lock(log.path.with_name("signin.log.lock" if trouble == "busy" else "other")):
        async with log.writing_in_background():
            log.record("begin")
            await trio.lowlevel.checkpoint()
    assert "was not kept whole" in log.note
    assert not log.path.exists()
