"""`craze auth` as a user runs it: piped, and at a terminal."""

import json
import re
import signal

import httpx2
import pytest

from tests.support.issuer import Issuer
from tests.support.model_server import KEY, ModelServer
from tests.support.waiting import wait_until

ECHO_AFTERWARDS = 'trap : INT; "$@"; echo "status $?"; stty -a | grep -o -e " -*echo "; echo end'


@pytest.fixture
def issuer(world):
    with Issuer() as issuer:
        world.env |= issuer.env
        yield issuer


def auth(world, *words, **more):
    done = world.run("craze", "auth", *words, **more)
    assert KEY not in done.stdout + done.stderr
    return done.returncode, done.stdout, done.stderr


def in_terminal(tmux, *words):
    return tmux.start("sh", "-c", ECHO_AFTERWARDS, "sh", "craze", "auth", *words, size=(160, 40))


def address_in(text):
    return re.search(r"^  (http\S+)$", text, re.MULTILINE)[1]


def logged(world):
    lines = (world.craze_home / "native/logs/signin.log").read_text().splitlines()
    return [json.loads(line) for line in lines]


def test_a_key_is_stored_listed_and_removed(world):
    path = world.craze_home / "native" / "providers.toml"
    world.env["FIREWORKS_API_KEY"] = "from-the-environment"
    assert auth(world, "login", "FIREWORKS", stdin=f"\ufeff {KEY}\r\nnext line\n") == (
        0,
        f"Saved the Fireworks key in {path}.\n"
        "FIREWORKS_API_KEY is set in this environment; craze uses it before the stored key.\n",
        "",
    )
    assert path.read_text() == f'version = 1\n\n[providers.fireworks]\napi_key = "{KEY}"\n'
    path.write_text(path.read_text() + f'[providers.meta]\nname = "Meta"\napi_key = "{KEY}"\n')
    status, rows, notes = auth(world, "list")
    assert "\nFireworks         fireworks        env FIREWORKS_API_KEY\n" in rows
    assert "\nMeta              meta             stored key\n" in rows
    assert (status, notes.startswith(f"note: {path}: [providers.meta] repeats what")) == (0, True)
    assert auth(world, "logout", "fireworks")[1] == (
        "Removed the stored Fireworks key.\n"
        "Fireworks is still connected through FIREWORKS_API_KEY.\n"
    )


@pytest.mark.parametrize(
    ("words", "stdin", "status", "said"),
    [
        (["login", "meta"], "short\n", 1, "nothing was saved: the key is shorter than 8 bytes"),
        (["login", "meta"], "k" * 10**6, 1, "nothing was saved: the key is longer than 8 KiB"),
        (["login", KEY], "", 2, "no model provider has that name"),
        (["login", "meta", KEY], "", 2, "too many arguments"),
        (["login"], f"{KEY}\n", 2, "name a provider"),
    ],
    ids=["short", "endless", "key as the name", "key as an argument", "no name"],
)
def test_refusals_repeat_nothing_and_save_nothing(world, words, stdin, status, said):
    code, out, err = auth(world, *words, stdin=stdin)
    assert (code, out, err.count("\n")) == (status, "", 1)
    assert err.startswith(f"craze auth login: {said}")
    assert not world.craze_home.exists()


def test_the_list_survives_a_broken_table(world):
    (native := world.craze_home / "native").mkdir(parents=True)
    (native / "models.toml").write_text("[")
    (native / "providers.toml").write_text('providers.meta.api_key = "short"')
    status, rows, notes = auth(world, "list")
    assert (status, "\nMeta              meta             not connected\n" in rows) == (0, True)
    unusable, broken = notes.splitlines()
    assert unusable.startswith("note: the stored key of meta is shorter than 8 bytes")
    assert broken.startswith(f"note: native sessions cannot start: {native}/models.toml")


def test_anthropics_list_follows_its_key(world):
    with ModelServer() as server:
        world.env["CRAZE_TEST_ANTHROPIC_API"] = server.url
        server.listing = {"data": [{"id": "claude-opus-5-5"}, {"id": "claude-haiku-5-5"}]}
        assert auth(world, "login", "anthropic", stdin=KEY)[1].endswith(
            "Fetched 2 Anthropic models.\n"
        )
        status, _, note = auth(world, "login", "anthropic", stdin="a-wrong-key")
    assert (status, "HTTP 401" in note, "a-wrong-key" in note) == (0, True, False)


def test_nothing_typed_at_the_prompts_is_shown(world, tmux):
    terminal = in_terminal(tmux, "login")
    terminal.wait_for("Provider (1-7):")
    terminal.type(f"{KEY}\r4\rwrong\x15{KEY}é\x7f\x1b[D\r")
    screen = terminal.wait_for("end\n")
    assert "Provider (1-7): 4\nMeta API key:\nSaved the Meta key" in screen
    assert KEY not in screen
    assert "status 0\n echo\n" in screen
    assert f'"{KEY}"' in (world.craze_home / "native" / "providers.toml").read_text()


def test_ctrl_c_cancels_a_sign_in_and_leaves_the_echo_on(world, tmux, issuer):
    terminal = in_terminal(tmux, "login", "chatgpt", "--no-browser")
    terminal.wait_for("Redirect address:")
    terminal.type(f"{KEY}\r")
    terminal.wait_for("the ChatGPT plan takes no API key")
    terminal.keys("C-c")
    screen = terminal.wait_for("end\n")
    assert "craze auth login: interrupted\nstatus 130\n echo\n" in screen
    assert KEY not in screen
    assert (logged(world)[-1]["event"], logged(world)[-1]["reason"]) == ("cancelled", "signal")


def test_signing_in_by_paste_and_out_again(world, issuer):
    login = world.start("craze", "auth", "login", "chatgpt", "--no-browser", stdin=None)
    login.wait_for("paste it here")
    address = address_in(login.stdout)
    login.write(f"{issuer.approve(address, state='old')}\n\n{issuer.approve(address)}\n")
    done = login.finish()
    assert done.stdout.splitlines()[-5:] == [
        "Received the redirect to http://127.0.0.1:1455/auth/callback; signing in.",
        "Signed in to ChatGPT as you@example.com.",
        "You're using your ChatGPT plan.",
        "Eligible usage in this app uses your ChatGPT plan. "
        "Manage usage in your ChatGPT settings: https://chatgpt.com/settings/usage",
        "ChatGPT plan models: chatgpt/gpt-6.1-sol, chatgpt/gpt-5.6-sol",
    ]
    assert done.stderr.startswith("That is the redirect of an earlier sign-in attempt.")
    assert (
        "signed in as you@example.com · ChatGPT plan · renews automatically"
        in auth(world, "list")[1]
    )
    assert auth(world, "logout", "chatgpt")[1].startswith("Signed out of ChatGPT: the sign-in is")
    assert len(issuer.revoked) == 1


def test_the_browser_is_opened_and_comes_back_to_the_listener(world, issuer):
    issuer.sign_in(world.craze_home)
    world.program("xdg-open", '#!/bin/sh\necho "$1" > opening; mv opening opened')
    login = world.start("craze", "auth", "login", "chatgpt", env={"DISPLAY": ":0"})
    wait_until((world.workspace / "opened").exists, "the browser to open")
    address = (world.workspace / "opened").read_text().strip()
    assert httpx2.get(issuer.approve(address, state="old")).status_code == 400
    login.wait_for("The browser came back from a different sign-in attempt.")
    assert httpx2.get(issuer.approve(address, error="access_denied")).status_code == 200
    done = login.finish()
    assert (done.returncode, address_in(done.stdout)) == (1, address)
    assert done.stderr.endswith(
        "craze auth login: authorize: the sign-in was declined in the browser\n"
    )


@pytest.mark.parametrize(
    ("number", "status", "reason"), [(0, 1, "no_input"), (signal.SIGTERM, 143, "signal")]
)
def test_a_sign_in_that_gets_no_address(world, issuer, number, status, reason):
    login = world.start("craze", "auth", "login", "chatgpt", "--no-browser", stdin=None)
    login.wait_for("paste it here")
    if number:
        login.signal(number)
        login.wait_for("interrupted")
    assert (login.finish().returncode, logged(world)[-1]["reason"]) == (status, reason)
