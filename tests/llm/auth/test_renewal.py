"""Using the ChatGPT plan: renewing its single-use refresh token, its limit, and signing out."""

import os
import sys

import pytest
import trio

from craze.errors import Failure
from craze.llm.api.messages import ModelError, ModelRequest
from craze.llm.auth.account import OAuthTokens
from craze.llm.auth.issuer import Issuer
from craze.llm.auth.renewal import is_due, sign_out
from craze.llm.models.service import open_models
from craze.system.http import HttpClient
from tests.llm.api.builders import TOOLS, user
from tests.support.issuer import CLIENT, PLAN_MODELS, TOKEN_PATH
from tests.support.model_server import ModelServer, Refuse, Reply
from tests.support.waiting import wait_until

# Forked after the imports: twenty interpreters would take most of this suite's time.
TWENTY_HOSTS = """
import os, httpx2, httpcore2, trio
from craze.llm.auth.account import Account
from craze.llm.auth.issuer import Issuer
from craze.llm.auth.renewal import working_tokens
from craze.llm.models.files import native_dir
from craze.system.http import HttpClient

async def host():
    async with HttpClient() as http, trio.open_nursery() as nursery:
        nursery.start_soon(report_once_waiting)
        tokens = await working_tokens(Account(native_dir()), Issuer(http, os.environ))
        os.write(1, f"{tokens.access_token}\\n".encode())

async def report_once_waiting():
    os.write(2, b"+")  # The other task has read the old token by the time that this one runs.

for _ in range(20):
    if os.fork() == 0:
        trio.run(host)
        os._exit(0)
for _ in range(20):
    os.wait()
"""


@pytest.fixture
def plan(issuer, monkeypatch):
    with ModelServer() as server:
        monkeypatch.setenv("CRAZE_TEST_CHATGPT_API", f"{server.url}/plan")
        server.keys = {"access-token-0", "access-token-1"}
        server.listing, server.otherwise = PLAN_MODELS, Reply("ok")
        yield server


async def step(models):
    async def ignore(_deltas):
        pass

    request = ModelRequest(system="s", messages=[user("hi")], tools=TOOLS)
    return await models.stream(models.table.named("chatgpt/gpt-6.1-sol"))(request, ignore)


async def failing_step(models):
    with pytest.raises(ModelError) as caught:
        await step(models)
    return caught.value


@pytest.mark.parametrize(
    ("expires_at", "earliest", "due"),
    [(1301, 0, False), (1300, 0, True), (1200, 1100, False), (1000, 1100, True)],
)
def test_when_a_token_is_due(expires_at, earliest, due):
    times = {"expires_at": expires_at, "earliest_refresh_at": earliest}
    assert is_due(OAuthTokens(access_token="a", refresh_token="r", **times), 1000) == due


def test_twenty_processes_make_one_refresh(world, issuer):
    issuer.sign_in(world.craze_home, expires_in=-1)
    started = []
    issuer.on_refresh = lambda: wait_until(
        lambda: started and started[0].stderr == "+" * 20, "all to have read the old token"
    )
    started.append(world.start(sys.executable, "-c", TWENTY_HOSTS, env=issuer.env))
    assert started[0].finish().stdout.split() == ["access-token-1"] * 20
    assert issuer.refreshes == ["refresh-token-0"]


async def test_a_session_fetches_the_plans_list_to_start(home, issuer, plan):
    issuer.sign_in(home / ".craze")
    async with open_models() as models:
        model = await models.start()
    assert (model.alias, model.context_window, model.vision) == (
        "chatgpt/gpt-6.1-sol",
        272_000,
        True,
    )
    assert (model.efforts, model.default_effort) == (("low", "high"), "high")
    assert plan.listings == ["/plan/models?client_version=0.160.0"]


async def test_a_session_that_cannot_start_says_why_there_is_no_list(home, issuer, plan):
    issuer.sign_in(home / ".craze")
    plan.listing = Refuse(503)
    async with open_models() as models:
        with pytest.raises(Failure, match=r"model list was not fetched: HTTP 503$"):
            await models.start()


async def test_a_401_is_answered_by_one_refresh(home, issuer, plan):
    issuer.sign_in(home / ".craze")
    plan.keys = {"access-token-1"}
    async with open_models() as models:
        assert (await step(models)).message.text == "ok"
        assert models.secrets() == {f"{k}-token-{n}" for k in ("access", "refresh") for n in (0, 1)}
        plan.keys = set()
        assert str(await failing_step(models)).endswith("401): run craze auth login chatgpt")
    assert issuer.refreshes == ["refresh-token-0", "refresh-token-1"]


async def test_a_cancel_does_not_lose_the_new_token(home, issuer, plan, account):
    issuer.sign_in(home / ".craze", expires_in=-1, novel="kept")
    token = trio.lowlevel.current_trio_token()
    async with open_models() as models:
        with trio.CancelScope() as scope:
            issuer.on_refresh = lambda: trio.from_thread.run_sync(scope.cancel, trio_token=token)
            await step(models)
    assert scope.cancelled_caught
    assert (account.tokens().refresh_token, account.tokens().rest["novel"]) == (
        "refresh-token-1",
        "kept",
    )


@pytest.mark.parametrize(
    ("answer", "keeps_tokens", "client_id", "retryable"),
    [
        ((400, {"error": "invalid_grant"}), False, CLIENT, False),
        ((401, {"error": {"code": "refresh_token_reused"}}), False, CLIENT, False),
        ((401, {"error": "invalid_client"}), False, "", False),
        ((403, b"<html>"), True, CLIENT, False),
        ((503, {"error": "invalid_grant"}), True, CLIENT, True),
    ],
)
async def test_a_refused_refresh(
    home, issuer, plan, account, answer, keeps_tokens, client_id, retryable
):
    issuer.sign_in(home / ".craze", expires_in=-1)
    issuer.answers[TOKEN_PATH] = answer
    async with open_models() as models:
        assert (await failing_step(models)).retryable == retryable
    assert (account.has_tokens(), account.registration().client_id) == (keeps_tokens, client_id)


async def test_a_token_that_still_works_outlasts_an_outage(home, issuer, plan):
    issuer.sign_in(home / ".craze", expires_in=290)
    issuer.answers[TOKEN_PATH] = (503, {})
    async with open_models() as models:
        assert (await step(models)).message.text == "ok"
    assert issuer.refreshes == ["refresh-token-0"]


async def test_past_the_usage_limit_nothing_is_sent_until_a_turn_or_the_reset(
    home, issuer, plan, mock_clock
):
    issuer.sign_in(home / ".craze")
    code = "subscription_sharing_usage_limit_exceeded"
    plan.script(Refuse(429, code=code), Refuse(429, code=code, headers={"retry-after": 600}))
    async with open_models() as models:
        assert [(await failing_step(models)).kind for _ in range(2)] == ["quota", "quota"]
        models.user_turn()
        assert (await failing_step(models)).resets_in == 600
        mock_clock.jump(500)
        assert (await failing_step(models)).resets_in == 100
        assert len(plan.requests) == 2
        mock_clock.jump(100)
        assert (await step(models)).message.text == "ok"


@pytest.mark.parametrize(
    ("answers", "said"), [({}, "revoked"), ({"/revoke": (503, {})}, "unconfirmed")]
)
async def test_signing_out_deletes_the_tokens_whatever_the_answer(
    home, issuer, account, mock_clock, answers, said
):
    issuer.sign_in(home / ".craze")
    issuer.answers = answers
    async with HttpClient() as http:
        service = Issuer(http, os.environ)
        assert [await sign_out(account, service) for _ in range(2)] == [said, "none"]
    assert issuer.revoked == ([] if answers else ["refresh-token-0"])
    assert account.registration().client_id == CLIENT
