from tests.runner import stories


def test_an_issue_becomes_a_pull_request_and_is_mended(office):
    stories.from_issue_to_mended_pull_request(office)


def test_only_trusted_text_is_an_assignment(office):
    stories.only_trusted_text_is_an_assignment(office)


def test_a_revoked_token_stops_everything(office):
    stories.a_revoked_token_stops_everything(office)
