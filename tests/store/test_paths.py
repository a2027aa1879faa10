import hashlib
import os
from pathlib import Path

import pytest

from craze.errors import Failure, UsageError
from craze.store import paths


@pytest.mark.parametrize(
    ("value", "expected"),
    [(" ", "{home}/.craze"), ("~", "{home}"), (" ~/a/../b/ ", "{home}/b"), ("~x", "{cwd}/~x")],
)
def test_the_craze_directory(value, expected, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CRAZE_HOME", value)
    assert str(paths.craze_dir()) == expected.format(home=home, cwd=tmp_path)
    assert paths.cache_path("hosts") == home / ".cache/craze/hosts"


def test_slugs():
    assert paths.slug("/srv/a:b\\c") == "--srv-a-b-c--"
    digest = hashlib.sha256(f"--{'é' * 150}--".encode()).hexdigest()[:8]
    assert paths.slug("/" + "é" * 150) == f"--{'é' * 93}-{digest}--"


def test_only_the_home_directory_itself_is_shortened(home):
    shown = [paths.display_path(path) for path in (home, home / "a", f"{home}2")]
    assert shown == ["~", "~/a", f"{home}2"]


def test_a_socket_lives_in_the_namespace_of_its_craze_directory(runtime_dir, monkeypatch):
    monkeypatch.setenv("CRAZE_HOME", "/srv/state/")
    namespace = hashlib.sha256(b"/srv/state").hexdigest()[:8]
    runtime_dir.rmdir()
    assert paths.socket_path("hub") == runtime_dir / namespace / "hub.sock"
    assert (runtime_dir / namespace).is_dir()


@pytest.mark.parametrize(
    ("value", "cause"),
    [("{}/" + "x" * 130, "limit of 100: set CRAZE_RUNTIME_DIR"), ("run", "must be an absolute")],
    ids=["long", "relative"],
)
def test_a_bad_runtime_directory_is_an_error_that_creates_nothing(
    value, cause, runtime_dir, monkeypatch
):
    monkeypatch.setenv("CRAZE_RUNTIME_DIR", value.format(runtime_dir))
    with pytest.raises(Failure, match=cause):
        paths.socket_path("hub")
    assert not list(runtime_dir.iterdir())


def test_without_a_choice_the_login_directory_comes_first_and_tmp_last(runtime_dir, monkeypatch):
    monkeypatch.delenv("CRAZE_RUNTIME_DIR")
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(runtime_dir))
    first, *_, last = paths.runtime_bases()
    assert (first, last) == (runtime_dir / "craze", Path(f"/tmp/craze-{os.geteuid()}"))


def test_a_reader_creates_no_cache_and_an_open_cache_is_refused(home):
    assert paths.existing_cache_dir("hosts") is None
    assert not list(home.iterdir())
    paths.cache_dir("hosts").parent.chmod(0o755)
    with pytest.raises(Failure, match="its mode is 0755"):
        paths.existing_cache_dir("hosts")


def test_craze_config_is_refused(monkeypatch):
    paths.refuse_craze_config()
    monkeypatch.setenv("CRAZE_CONFIG", "x")
    with pytest.raises(UsageError, match="CRAZE_CONFIG"):
        paths.refuse_craze_config()
