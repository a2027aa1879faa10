import shutil

import pytest

from tests.runner import scenarios

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


@pytest.mark.long
def test_an_issue_becomes_a_pull_request_and_is_mended(machine):
    scenarios.from_issue_to_mended_pull_request(machine)


@pytest.mark.long
def test_only_trusted_text_is_an_assignment(machine):
    scenarios.only_trusted_text_is_an_assignment(machine)


@pytest.mark.long
def test_a_revoked_token_stops_everything(machine):
    scenarios.a_revoked_token_stops_everything(machine)


@pytest.mark.long
def test_a_moved_base_is_brought_in_and_a_merge_is_cleaned_up(machine, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    scenarios.a_moved_base_is_brought_in_and_a_merge_is_cleaned_up(machine, other)


@pytest.mark.long
def test_what_the_agent_cannot_mend_is_reported_once(machine, tmp_path_factory):
    scenarios.what_the_agent_cannot_mend_is_reported_once(machine, tmp_path_factory.mktemp("other"))
