from craze.agents.interface import AskOpened
from protocol.control.asks import Answer
from protocol.control.events import TodosEvent
from protocol.control.tools import Todo
from tests.agents.native.scripted import call

COLOURS = {"question": "Colour?", "options": [{"label": "Red"}, {"label": "Blue"}]}


async def test_todos_are_patched_by_id_or_replaced(session):
    await session.use(
        call("todo_write", todos=[{"id": "a", "content": "A"}, {"id": "b", "content": "B"}]),
    )
    await session.tool("todo_write", todos=[{"id": "a", "status": "completed"}])
    await session.tool("todo_write", todos=[{"id": "c", "content": "é" * 200}], merge=False)
    _, patched, replaced = (event.todos for event in session.all(TodosEvent))
    assert patched == (Todo("a", "A", "completed"), Todo("b", "B", "pending"))
    assert replaced == (Todo("c", "é" * 98 + "…", "pending"),)


async def test_bad_todos_change_nothing(session):
    results = await session.use(
        call("todo_write", todos=[{"id": "new"}]),
        call("todo_write", todos=[{"id": "a", "content": "A", "status": "nearly"}]),
        call("todo_write", todos=[{"id": str(n), "content": "x"} for n in range(65)]),
    )
    assert [result.is_error for result in results] == [True] * 3
    assert session.all(TodosEvent) == []


async def test_the_model_gets_the_labels_that_were_picked(session):
    picked, skipped, too_many, no_options = await session.use(
        call("ask_user_question", questions=[COLOURS | {"multi_select": True}, COLOURS]),
        call("ask_user_question", questions=[COLOURS]),
        call("ask_user_question", questions=[COLOURS] * 9),
        call("ask_user_question", questions=[COLOURS | {"options": []}]),
        answers=[Answer(answers={"q1": ("o1", "o2")}, texts={"q1": "teal"}), Answer(skip=True)],
    )
    assert [item.allow_multiple for item in session.all(AskOpened)[0].ask.questions] == [
        True,
        False,
    ]
    assert picked.text == "Colour?\nAnswer: Red; Blue; teal\nColour?\nAnswer: (none given)"
    assert "did not answer" in skipped.text
    assert (too_many.is_error, no_options.is_error) == (True, True)
