from craze.store.history import add_to_history, history_path, read_history

SAMPLE = '{"version":1,"text":"first","later":true}\n{"version":2,"text":"newer"}\n{"version":1,"te'


def test_prompts_come_back_distinct_and_newest_first():
    assert read_history() == []
    for text in ("a", "b\nc", "a", "x" * 40_000):
        add_to_history(text)
    assert read_history() == ["a", "b\nc"]
    assert history_path().stat().st_mode & 0o777 == 0o600


def test_a_torn_line_and_a_newer_one_are_kept_and_skipped():
    history_path().parent.mkdir()
    history_path().write_text(SAMPLE)
    add_to_history("second")
    assert read_history() == ["second", "first"]
    assert history_path().read_text().startswith(SAMPLE + "\n")
