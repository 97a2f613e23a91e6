"""A session that is due, and the checks that every finished rollover must pass."""

import hashlib

from keeper_core import Keeper, Rollover, list_archives
from keeper_core.state.journal import Journal
from keeper_core.state.store import Store
from keeper_core.transcript.markers import NOTE_OPENING, marker_of
from tests.lab.user import unique


class Scene:
    def __init__(self, home, user):
        self.home, self.user, self.key = home, user, user.key
        self.opening, self.last_request = unique("opening"), unique("last-request")
        self.configure()

    def configure(self, tables=None, **rules):
        """With no recent messages in the note, only a failed cutover can show the opening to the model."""
        self.home.configure(
            **{"note": {"recent_messages": 0}, "sessions": {self.key: rules}, **(tables or {})}
        )

    async def fill(self):
        await self.user.say(self.opening)
        await self.user.say(self.last_request, prompt_tokens=240_000)

    @property
    def store(self):
        return Store.from_config(self.home.config)

    @property
    def journal(self):
        return Journal(self.store)

    def archives(self, kind=None):
        return [one for one in list_archives(self.store, self.key) if kind in (None, one.manifest.kind)]

    def keeper(self):
        return Keeper(self.home.config)

    async def roll(self, on_progress=None):
        async with self.keeper() as keeper:
            return await Rollover(keeper, self.key, on_progress=on_progress).run()

    async def run_once(self, *flags, status=0):
        """This session's entry in the JSON of `keeper-tui --run-once`."""
        return self.entry_in(await self.home.run("--run-once", "--json", *flags), status)

    def entry_in(self, finished, status=0):
        assert finished.status == status, finished.stdout + finished.stderr
        return next(entry for entry in finished.json["sessions"] if entry["key"] == self.key)

    async def notes(self):
        return [message.text for message in await self.user.messages() if marker_of(message)]

    async def assert_untouched(self):
        context = await self.user.next_context()
        assert self.opening in context
        assert NOTE_OPENING not in context

    async def assert_rolled_over_once(self):
        """Returns what the model sees in the user's next turn."""
        assert not self.journal.is_unfinished(self.key)
        (archive,) = self.archives("rollover")
        transcript = archive.transcript.read_bytes()
        assert self.opening.encode() in transcript
        assert hashlib.sha256(transcript).hexdigest() == archive.sha256
        assert archive.verify() == []
        await self.user.until_idle()
        assert await self.notes() == [archive.note().strip()]
        context = await self.user.next_context()
        assert context.count(NOTE_OPENING) == 1
        assert archive.sha256 in context
        assert self.opening not in context
        return context
