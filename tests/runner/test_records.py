import json
from dataclasses import replace
from pathlib import Path

import pytest

from craze.errors import Failure
from craze.fleet.doctor.settings import check_runners
from craze.forge.address import checked_address
from craze.forge.connect import checked_clone
from craze.forge.profiles import Profile, load_profile, save_profile
from craze.runner.record import Assignment, AssignmentFiles, AssignmentKey
from craze.store.ci_records import CiRecord, FollowRule
from craze.store.private_records import read_private, write_private
from tests.support.repository import repository

SAMPLES = Path(__file__).parent / "samples"
SAVED = Profile(forge="gitea", url="https://a.example", repository="o/r", token="saved-token")


def placed(path, sample):
    path.write_bytes((SAMPLES / f"{sample}-1.json").read_bytes())
    path.chmod(0o600)
    return path


@pytest.mark.parametrize(
    ("sample", "kind"),
    [
        ("profile", Profile),
        ("assignment", Assignment),
        ("pull", CiRecord),
        ("adopted-pull", CiRecord),
        ("rule", FollowRule),
    ],
)
def test_each_sample_opens_and_is_written_back_whole(tmp_path, sample, kind):
    before = json.loads(placed(path := tmp_path / "record", sample).read_text())
    write_private(path, read_private(kind, path, 1))
    assert json.loads(path.read_text()) == before


@pytest.mark.parametrize(
    ("spoil", "why"),
    [
        (lambda path: path.chmod(0o644), "its mode is 0644 and must be 0600"),
        (lambda path: path.symlink_to(path.rename(path.with_name("x"))), "it is a symbolic link"),
        (lambda path: path.write_text('{"version":2}'), "written by a newer craze"),
        (lambda path: path.write_text("{"), "not valid JSON"),
        (lambda path: path.parent.chmod(0o755), "its mode is 0755 and must be 0700"),
    ],
)
def test_an_outbox_that_cannot_be_trusted_is_refused(spoil, why):
    spoil(placed(AssignmentFiles("default", "repo").path(AssignmentKey(7, 90)), "assignment"))
    with pytest.raises(Failure, match=why):
        AssignmentFiles("default", "repo").read_all()


def test_the_environment_overrides_a_profile_but_cannot_send_its_token_elsewhere():
    save_profile("default", SAVED)
    assert load_profile("default", {"CRAZE_RUNNER_LABEL": "bots"}).label == "bots"
    assert load_profile("default", {"CRAZE_FORGE_TOKEN": "given-token"}).token == "given-token"
    with pytest.raises(Failure, match=r"no token for https://b\.example"):
        load_profile("default", {"CRAZE_FORGE_URL": "https://b.example"})
    assert "saved-token" not in repr(load_profile("default", {}))


@pytest.mark.parametrize("config", ["app/.git/config", ".gitconfig", ".config/git/config"])
def test_a_token_in_a_git_config_is_refused(home, config):
    profile = replace(SAVED, directory=str(repository(home / "app")))
    assert checked_clone(profile)
    (home / config).parent.mkdir(parents=True, exist_ok=True)
    (home / config).write_text(f'[url "https://{SAVED.token}@a.example"]\n')
    with pytest.raises(Failure, match=f"the token is in ~/{config}, which agents can read"):
        checked_clone(profile)


async def test_doctor_checks_a_connection_that_is_only_in_variables(monkeypatch):
    monkeypatch.setenv("CRAZE_FORGE", "gitea")
    (finding,) = (await check_runners()).findings
    assert "profile default: the forge's URL must look like" in finding.text


@pytest.mark.parametrize(
    ("address", "why"),
    [
        (("gitlab", "https://a.example", "o/r"), "github, gitea or forgejo"),
        (("gitea", "", "o/r"), "must look like"),
        (("gitea", "https://me:secret@a.example", "o/r"), "with no user"),
        (("gitea", "http://a.example", "o/r"), "must be https"),
        (("github", "", "o/.."), "OWNER/NAME"),
    ],
)
def test_a_bad_address_is_refused_unquoted(address, why):
    with pytest.raises(Failure, match=why) as refused:
        checked_address(*address)
    assert "secret" not in str(refused.value)


def test_githubs_api_is_on_a_host_of_its_own():
    assert checked_address("GitHub", "", "o/r.git").api == "https://api.github.com"
