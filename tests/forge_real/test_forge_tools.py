from tests.runner import team_scenario


def test_a_second_machine_joins_and_its_agent_uses_the_teams_tools(machine):
    team_scenario.join_and_use_the_tools(machine)


def test_tasks_docs_and_notes_with_the_users_own_connection(machine):
    machine.connect()
    for number in range(6):  # More than one of this server's pages.
        machine.forge.open_issue("stranger", f"UNTRUSTED {number}", "UNTRUSTED")
    made = machine.json("task", "create", "--title", "Ship", "--description", "- it", "--assign")
    assert (made["number"], made["labels"], made["description"]) == (7, ["craze"], "- it")
    listed = machine.json("task", "list")["tasks"]
    assert [each["title"] for each in listed] == [*[""] * 6, "Ship"]
    for status in ("blocked", "review"):
        labels = machine.json("task", "update", "7", "--status", status)["labels"]
        assert labels == ["craze", f"craze:{status}"]
    machine.forge.edit("member", 2, assignees=["bot"])
    mine = machine.json("task", "list", "--assigned-to-me")["tasks"]
    assert [each["number"] for each in mine] == [2, 7]
    assert (
        machine.json("task", "update", "7", "--status=done", "--result=Shipped")["status"] == "done"
    )
    assert [each["text"] for each in machine.json("task", "context", "7")["comments"]] == [
        "Shipped"
    ]

    assert machine.json("doc", "list") == {"docs": []}
    page = machine.json("doc", "create", "--title", "Run book/é-1", "--content", "-", stdin="One")
    update = "doc", "update", page["id"], "--expected-version", page["version"], "--content"
    assert machine.json(*update, "Two")["version"] == page["version"] + 1
    stale = machine.craze(*update, "Three")
    assert (stale.returncode, stale.stderr) == (
        1,
        "craze doc update: the page is at version 2, not 1: read it again\n",
    )
    (doc,) = machine.json("doc", "list")["docs"]
    assert (doc["title"], doc["content"]) == ("Run book/é-1", "Two")

    propose = "task", "checkpoint", "propose", "7", "--summary=Half", "--next-step=Rest"
    checkpoint = machine.json(*propose, "--reference", f"document:{doc['id']}")
    assert checkpoint["references"] == [f"document:{doc['id']} at version 2"]
    cursor = machine.json("task", "context", "7", "--limit=1")["nextCursor"]
    older = machine.json("task", "context", "7", "--before", cursor)
    assert [each["text"] for each in older["comments"]] == ["Shipped"]

    note = machine.json("memory", "create", "--title=Style", "--content=Tabs", "--scope=label:a b")
    assert machine.json("memory", "list", "--scope", "repository") == {"notes": []}
    machine.json("memory", "update", note["id"], "--importance", "5")
    assert machine.json("memory", "list") == {"notes": [note | {"importance": 5}]}

    (check,) = [each for each in machine.json("doctor")["checks"] if each["name"] == "runners"]
    assert check["status"] == "ok"
