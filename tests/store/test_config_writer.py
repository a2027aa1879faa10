import pytest

from craze.errors import Failure
from craze.store.config import load_config
from craze.store.config_writer import save_setting


@pytest.fixture
def path(craze_home):
    return craze_home / "config.toml"


def test_the_first_save_creates_a_private_file(home):
    save_setting("theme", 'odd "name"\n= 1')
    assert load_config().theme == 'odd "name"\n= 1'
    assert (home / ".craze/config.toml").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_only_the_value_changes(path, samples, encoding, newline):
    text = (samples / "config-1.toml").read_text("utf-8").replace("\n", newline)
    path.write_bytes(text.encode(encoding))
    save_setting("theme", "dark")
    assert path.read_bytes() == text.replace("gruvbox", "dark").encode(encoding)


@pytest.mark.parametrize(
    "text",
    ['# mine\n[agents]\ngx = "/gx"', 'agents.gx = "/gx"', "[a.b]\n[agents]\ngx = '/gx'\n[a.c]"],
)
def test_a_new_key_lands_outside_every_table(path, text):
    path.write_text(text)
    save_setting("provider", "gx")
    loaded = load_config()
    assert (loaded.provider, loaded.agent_paths, loaded.problems) == ("gx", {"gx": "/gx"}, ())


def test_a_new_key_leaves_comments_with_what_they_describe(path):
    path.write_text("# my settings\n\n# about agents\n[agents]\n")
    save_setting("provider", "gx")
    assert path.read_text() == '# my settings\n\nprovider = "gx"\n# about agents\n[agents]\n'


def test_a_linked_file_stays_linked_and_keeps_its_mode(path, tmp_path):
    (dotfile := tmp_path / "craze.toml").write_text('theme = "dark"\n')
    dotfile.chmod(0o644)
    path.symlink_to(dotfile)
    save_setting("theme", "light")
    assert path.is_symlink()
    assert (dotfile.read_text(), dotfile.stat().st_mode & 0o777) == ('theme = "light"\n', 0o644)


def test_an_unchanged_value_writes_nothing(path):
    path.write_text("theme='dark'")
    save_setting("theme", "dark")
    assert (path.read_text(), list(path.parent.iterdir())) == ("theme='dark'", [path])


def test_a_broken_file_is_never_overwritten(path):
    path.write_text("theme = ")
    with pytest.raises(Failure, match=r"^theme was not saved: .* is not valid TOML"):
        save_setting("theme", "dark")
    assert path.read_text() == "theme = "
