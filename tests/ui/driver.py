"""Drives the dashboard as a user would: keys in, the screen's text out. It waits on conditions only."""

import asyncio
import time
from contextlib import asynccontextmanager

from textual.command import CommandList

from keeper_core.transcript.markers import marker_of
from keeper_core.transcript.messages import Message
from keeper_tui.dashboard.dialogs.operation import Stage

PATIENCE = 60
BILLING, SEARCH = "agent:main:billing-migration", "agent:main:project-search"
INCIDENT, CONTRACT, MAIN = "agent:ops:incident-review", "agent:main:contract-review", "agent:main:main"
_ENDLESS_WORKERS = ("run", "_follow", "_watch_session", "take")


def notes_in(gateway, key):
    messages = map(Message, gateway.call("sessions.get", key=key, limit=1000)["messages"])
    return [message.text for message in messages if marker_of(message)]


class Driver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app
        self.monitor = self.app.services.monitor
        self.press = pilot.press

    @classmethod
    @asynccontextmanager
    async def running(cls, app, size=(140, 45)):
        async with app.run_test(size=size) as pilot:
            yield cls(pilot)

    @property
    def table(self):
        return self.app.screen_stack[0].sessions.table

    @property
    def table_of_history(self):
        return self.app.screen_stack[0].history.table

    @property
    def lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def toasts(self):
        return [f"{toast.title}: {toast.message}" for toast in self.app._notifications]

    def row(self, words):
        return next((line for line in self.lines if words in line), "")

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"it never came true:\n{self.text}\n{self.toasts}"
            await asyncio.sleep(0.05)

    async def see(self, *texts):
        await self.until(lambda: all(map(self.text.__contains__, texts)))

    async def see_in_row(self, words, text):
        await self.until(lambda: text in self.row(words))

    async def lose_sight_of(self, text):
        await self.until(lambda: text not in self.text)

    async def hear(self, text):
        await self.until(lambda: any(text in toast for toast in self.toasts))

    async def reach(self, stage):
        await self.until(lambda: getattr(self.app.screen, "stage", None) is stage)

    async def listed(self):
        """The table has the focus, and every row on screen has its age."""
        sessions = self.monitor.sessions
        await self.until(lambda: self.table.has_focus and self.table.keys and self.table.size.height)
        await self.until(lambda: all(sessions[key].activity for key in self.table.on_screen))

    async def settled(self):
        """Nothing is being read or drawn, so the screen will stay as it is."""

        def is_quiet():
            working = any(worker.name not in _ENDLESS_WORKERS for worker in self.app.workers)
            main = self.app.screen_stack[0]
            pending = main.sessions._settling or any(one.arrived.is_set() for one in main._changes.values())
            pending = pending or main._spend_timer or not self.app.services.spending.is_current
            return not (working or pending or self.monitor._refresher._running)

        picture, times_seen = None, 0
        while times_seen < 2:
            await self.until(is_quiet)
            await self.pilot.pause()
            before, picture = picture, self.lines
            times_seen = times_seen + 1 if picture == before else 0

    async def type(self, text):
        await self.press(*("space" if char == " " else char for char in text))

    async def select(self, key):
        await self.press("g", *["j"] * self.table.keys.index(key))
        assert self.table.selected == key

    async def command(self, name):
        await self.press("ctrl+p")
        await self.see("Search for commands")
        await self.pick(name)

    async def pick(self, name):
        """In the open palette."""
        await self.type(name)
        choices = self.app.screen.query_one(CommandList)
        await self.until(lambda: name in str(getattr(choices.highlighted_option, "prompt", "")))
        await self.settled()
        await self.press("enter")

    async def preview(self):
        await self.press("o")
        await self.reach(Stage.ASKING)

    async def confirm(self):
        await self.press("y")
        await self.reach(Stage.ENDED)

    async def roll_over(self):
        await self.preview()
        await self.confirm()
        await self.see("Rolled over.")
        await self.press("escape")
