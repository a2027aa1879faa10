import os
import time

import pytest

from craze.store.full_results import save_result
from craze.store.model_catalogs import CatalogModel, read_catalog, save_catalog
from craze.store.paths import cache_dir

SMALL, LARGE = CatalogModel(id="s", name="Small"), CatalogModel(id="l")


def test_the_latest_observation_wins():
    assert read_catalog("grok") is None
    saved = [
        save_catalog("grok", [model], at) for model, at in [(LARGE, 1), (SMALL, 3), (LARGE, 2)]
    ]
    assert saved == [True, True, False]
    assert (cache_dir("catalogs") / "grok.json").read_text() == (
        '{"version":1,"observedAt":"1970-01-01T00:00:03Z","provider":"grok",'
        '"models":[{"id":"s","name":"Small"}]}\n'
    )


@pytest.mark.parametrize(
    ("old", "new", "replaced"),
    [('"version":1', '"version":2', False), ("grok", "gx", True), ("{", "", True)],
)
def test_an_unusable_catalog_is_ignored_and_a_newer_one_kept(old, new, replaced):
    save_catalog("grok", [SMALL], 1)
    path = cache_dir("catalogs") / "grok.json"
    path.write_text(path.read_text().replace(old, new))
    assert read_catalog("grok") is None
    assert save_catalog("grok", [LARGE], 2) is replaced


@pytest.mark.parametrize(("turn", "name"), [("turn-2", "turn-2"), ("/../x", "_.._x")])
def test_a_result_is_saved_privately_in_its_folder(home, turn, name):
    path = save_result("0000-aaaa1111", "0000-bbbb2222", turn, "whole")
    assert path == home / f".cache/craze/results/aaaa1111-bbbb2222-{name}.md"
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("whole", 0o600)


def test_saving_a_result_deletes_those_over_a_month_old():
    old, recent = (save_result("a", "b", turn, "") for turn in ("turn-1", "turn-2"))
    for path, days in ((old, 31), (recent, 29)):
        os.utime(path, (time.time() - days * 24 * 3600,) * 2)
    new = save_result("a", "b", "turn-3", "")
    assert sorted(new.parent.iterdir()) == [recent, new]
