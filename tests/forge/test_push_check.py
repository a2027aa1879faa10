import base64
import json
from urllib.parse import quote

import pytest

from craze.forge.profiles import Profile
from craze.forge.push_check import PendingPush
from craze.forge.secret_scan import SecretScanner, SeenCredentials
from craze.workspace.git import Git
from tests.support.repository import commit, git, repository

KEY = "sk-Zq7/xP+2m_Lw9?Rt4>Vb8~Nc3"
RAW = KEY.encode()
SCANNER = SecretScanner.of({KEY, "short"})
WORKFLOW = ".gitea/workflows/ci.yml"


@pytest.mark.parametrize(
    "encoded",
    [
        *(base64.encodebytes(b"x" * offset + RAW + b"\n") for offset in (0, 1, 2, 50)),
        base64.urlsafe_b64encode(RAW),
        RAW.hex(),
        RAW.hex(" ").upper(),
        quote(KEY),
        quote(KEY, safe=""),
        "".join(f"%{byte:02X}" for byte in RAW),
        json.dumps(KEY).replace("/", "\\/"),
        KEY.encode("utf-16"),
        KEY[::-1],
        "\n".join(KEY),
    ],
)
def test_a_credential_is_found_in_the_obvious_encodings(encoded):
    assert SCANNER.found_in(encoded) == [KEY]


def test_a_text_loses_its_credentials_or_is_withheld():
    assert SCANNER.cleaned(f"a short {KEY}.", "It") == "a short [secret]."
    assert SCANNER.cleaned(f"a {RAW.hex()}", "It") == "**It is withheld**: it holds a credential."
    assert KEY not in repr(SCANNER)


async def test_a_login_that_was_refreshed_counts_with_both_values(monkeypatch):
    credentials, profile = SeenCredentials(), Profile(provider="demo", sandbox=False)
    for value in (KEY, "a-later-key-123"):
        monkeypatch.setenv("SOME_API_KEY", value)
        found = await credentials.read(profile)
    assert {KEY, "a-later-key-123"} <= found


@pytest.fixture
def clone(tmp_path):
    commit(repository(tmp_path), {WORKFLOW: "old\n"})
    commit(tmp_path, {WORKFLOW: "on: push\n", "README": "Use no-key-required\n"})
    git(tmp_path, "tag", "base")
    return tmp_path


def outgoing(clone):
    return PendingPush(
        Git(clone), git(clone, "rev-parse", "HEAD"), [git(clone, "rev-parse", "base")]
    )


async def test_every_object_of_every_new_commit_is_checked(clone):
    async def objection(*changes, message="Work"):
        git(clone, "reset", "-q", "--hard", "base")
        for files in changes:
            commit(clone, files)
        git(clone, "commit", "-q", "--allow-empty", "-m", message)
        if found := await outgoing(clone).objection(SecretScanner.of({KEY, "no-key-required"})):
            assert await outgoing(clone).objection(SecretScanner.of(()), [found.leaking])
        return found and found.why

    assert await objection({"a b": "harmless", "more": "no-key-required"}) is None
    assert await objection({"a b": KEY}, {"a b": "gone"}) == "the file `a b` holds a credential"
    assert await objection({"bin": f"\0\1{KEY}\0"}) == "the file `bin` holds a credential"
    assert await objection({KEY: "x"}) == "the name of a file holds a credential"
    assert "the message or author of commit" in await objection(message=RAW.hex())
    missing = PendingPush(Git(clone), "a" * 40, ["base"])
    assert (await missing.objection(SCANNER)).why == "the clone does not have its commit"


async def test_a_change_to_ci_is_found_in_any_commit(clone):
    async def changes(*commits, start="base"):
        git(clone, "reset", "-q", "--hard", start)
        for files in commits:
            commit(clone, files)
        return await outgoing(clone).ci_changes()

    assert await changes({"docs/.github/x": "a"}) == ""
    assert "+sneaked" in await changes({WORKFLOW: "sneaked\n"}, {WORKFLOW: "on: push\n"})
    assert "+\0run" in await changes({".GitHub/workflows/a": "\0run", ".gitattributes": "* -diff"})
    assert "+steps" in await changes({".woodpecker/a.yml": "steps"})
    assert "+old" in await changes(start="base~"), "an earlier commit brings its own workflows"
