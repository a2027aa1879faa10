"""An agent that misbehaves at random, within what a real one could get past the adapters."""

from collections import Counter

import trio

from actors import Reply, open_tasks
from craze.agents.interface import AskOpened, AskWithdrawn, TurnEnded
from craze.session.permission_limits import GO_ON, IMPLEMENT
from protocol.control.asks import Permission, Plan, Question, QuestionItem
from protocol.control.errors import Refusal
from protocol.control.events import (
    Err,
    ForeignTurn,
    ForeignTurnEvent,
    SubagentEvent,
    TextEvent,
    ThoughtEvent,
    ToolEvent,
    UserEvent,
)
from protocol.control.rights import rights_of
from protocol.control.session_info import Capabilities
from protocol.control.tools import Subagent, Tool
from tests.simulation.sessions.checks import WildChecks
from tests.support.scripted_agent import ALLOW_OR_DENY, Script, ScriptedAgent

_ASKS = (
    *[Permission(tool="Shell", options=ALLOW_OR_DENY)] * 2,
    Question(questions=(QuestionItem("which", "Which?"),)),
)


class WildScript(Script):
    def __init__(self, rng, disk):
        super().__init__(Capabilities(interject=rng.chance(0.7), ask_cards=True, plan_cards=True))
        self.heard = []
        """Each prompt and interjection that the agent took in."""
        self.ask_odds = rng.choice([0, 0, 0.6])
        self.rng, self.disk, self.checks = rng, disk, WildChecks(rng)
        self.during_check, self.refused = 0, Counter()
        self.overlaps = self.unrecorded = self.misapplied = 0
        self.images = {}
        """The images that came with each prompt."""
        self.endings = {}
        """How the agent ended the turn of each prompt."""
        self.limits_are_fixed = rng.chance(0.5)
        self.text = ""
        """The prompt of the latest turn."""

    def needs_restart(self, launched, wanted):
        return self.limits_are_fixed and rights_of(launched) != rights_of(wanted)

    def make(self, launch):
        self.start_error = "cannot load" if self.runs and self.rng.chance(0.1) else ""
        self.runs.append(WildAgent(self, launch))
        return self.runs[-1]


class WildAgent(ScriptedAgent):
    def __init__(self, script, launch):
        super().__init__(script, launch)
        self._rng = script.rng
        self._work = None
        self._foreign = False
        self._unused = []
        self._deciding = trio.Lock()  # An admitted wake must start, so no prompt may come between.

    async def run(self, report):
        await self._rng.pause()
        async with open_tasks() as self._tasks:
            await super().run(report)

    async def prompt(self, prompt):
        async with self._deciding:
            await self._take(prompt)

    async def _take(self, prompt):
        if not self.alive:
            return None
        self.script.during_check += self.script.checks.running
        if self._foreign:
            self.script.refused[prompt.text] += 1
            return await self.report(TurnEnded(error=Err("in a turn of its own", "foreign_turn")))
        self.script.heard.append(prompt.text)
        self.script.images[prompt.text] = prompt.images
        self.script.overlaps += self._work is not None
        self.script.unrecorded += bool(self.script.disk and not self.script.disk.has_a_record_open)
        if not prompt.text.startswith((GO_ON, IMPLEMENT)):  # Those go on with the same turn.
            self.script.calls.append(("prompt", prompt.text))
            self.script.text = prompt.text
        self._work = trio.CancelScope()
        self._tasks.start_soon(self._turn, self.script.text, self._work)

    async def cancel(self):
        await self._rng.pause()
        if self._work and self._rng.chance(0.85):
            self._work.cancel()

    async def apply_limits(self, spec):
        await self._rng.pause()
        if self._rng.chance(0.05):
            raise Refusal("failed", "it will not")
        self.script.misapplied += self.script.needs_restart(self.launch.spec, spec)
        return await super().apply_limits(spec)

    async def interject(self, text):
        if self._work is None or self._foreign:
            raise Refusal("not_in_turn", "too late")
        (self._unused if self._rng.chance(0.5) else self.script.heard).append(text)
        await self.report(UserEvent(text, interjection=True))

    async def _turn(self, text, scope):
        with scope:
            await self._busy()
        ending = TurnEnded(
            "cancelled" if scope.cancel_called else "end_turn",
            unused_interjections=tuple(self._unused),
        )
        if self._rng.chance(0.1):
            ending = TurnEnded(error=Err("no", "rpc"), unused_interjections=tuple(self._unused))
        self._work, self._unused = None, []
        self.script.endings[text] = ending
        await self.report(ending)
        await self._rng.pause()
        if self._rng.chance(0.2):
            await self.report(TextEvent("a late word"))
        if self._rng.chance(0.15):
            await self._wake()

    async def _wake(self):
        async with self._deciding:
            if self._work or self._foreign or not await self.launch.admit_wake():
                return
            self._foreign, self._work = True, trio.CancelScope()
        name = self._rng.name("wake")
        await self.report(ForeignTurnEvent(ForeignTurn(name, running=True)))
        with self._work:
            await self._busy()
        self._foreign, self._work = False, None
        await self.report(ForeignTurnEvent(ForeignTurn(name)))

    async def _busy(self):
        rng = self._rng
        if rng.chance(self.script.ask_odds):
            await self._ask()
        for _ in range(rng.randrange(5)):
            await rng.pause()
            match rng.randrange(20):
                case 0:
                    self.die("it crashed")
                case 1:
                    await trio.sleep(15)
                case 2 | 3 | 4:
                    await self._ask()
                case 5:
                    await self._delegate(rng.name("sub"))
                case 6 | 7 | 8:
                    await self.report(
                        ToolEvent(
                            Tool(
                                f"t{rng.randrange(3)}",
                                status=rng.choice(["pending", "completed"]),
                            )
                        )
                    )
                case 9 if rng.chance(0.3):
                    await self.enter(rng.choice(["agent", "plan"]))
                case _:
                    await self.report(
                        *[
                            rng.choice([TextEvent, ThoughtEvent])("word ")
                            for _ in range(rng.randrange(9))
                        ]
                    )

    async def _ask(self):
        answer, in_wake = Reply(), self._foreign
        try:
            ask = Plan() if self.mode == "plan" else self._rng.choice(_ASKS)
            await self.report(AskOpened(ask, answer, rejection_ends_turn=self._rng.chance(0.2)))
            if self._rng.chance(0.2) and not in_wake:  # The turn's end must close it.
                return None
            with trio.move_on_after(self._rng.choice([0, 1, 5, 5])):
                return await answer.wait()
            await self.report(AskWithdrawn(answer))
        except trio.Cancelled:
            if in_wake and not answer.answered:  # No end of a turn closes this one.
                self._tasks.start_soon(self.report, AskWithdrawn(answer))
            raise

    async def _delegate(self, name):
        await self.report(
            SubagentEvent(Subagent(name, status="running"), "spawned"), TextEvent("hi", agent=name)
        )
        try:
            await self._rng.pause()
        finally:
            self._tasks.start_soon(
                self.report, SubagentEvent(Subagent(name, status="completed"), "finished")
            )
