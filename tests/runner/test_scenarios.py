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
