def test_tasks_docs_and_notes_with_the_users_own_connection(office):
    office.connect()
    for number in range(6):  # More than one of this server's pages.
        office.forge.open_issue("stranger", f"UNTRUSTED {number}", "UNTRUSTED")
    made = office.json("task", "create", "--title", "Ship", "--description", "- it", "--assign")
    assert (made["number"], made["labels"], made["description"]) == (7, ["craze"], "- it")
    listed = office.json("task", "list")["tasks"]
    assert [each["title"] for each in listed] == [*[""] * 6, "Ship"]
    assert (
        office.json("task", "update", "7", "--status=done", "--result=Shipped")["status"] == "done"
    )
    assert [each["text"] for each in office.json("task", "context", "7")["comments"]] == ["Shipped"]

    assert office.json("doc", "list") == {"docs": []}
    page = office.json("doc", "create", "--title", "Run book/é-1", "--content", "-", stdin="One")
    update = "doc", "update", page["id"], "--expected-version", page["version"], "--content"
    assert office.json(*update, "Two")["version"] == page["version"] + 1
    stale = office.craze(*update, "Three")
    assert (stale.returncode, stale.stderr) == (
        1,
        "craze doc update: the page is at version 2, not 1: read it again\n",
    )
    (doc,) = office.json("doc", "list")["docs"]
    assert (doc["title"], doc["content"]) == ("Run book/é-1", "Two")

    note = office.json("memory", "create", "--title", "Style", "--content", "Tabs")
    office.json("memory", "update", note["id"], "--importance", "5")
    assert office.json("memory", "list") == {"notes": [note | {"importance": 5}]}

    (check,) = [each for each in office.json("doctor")["checks"] if each["name"] == "runners"]
    assert check["status"] == "ok"
