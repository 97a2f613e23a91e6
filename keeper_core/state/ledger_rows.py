"""What the ledger holds about a session, and the queries that read and write it."""

import math
import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from keeper_core.state.ledger_file import LedgerFile
from keeper_core.transcript.calls import ModelCall


class Look(NamedTuple):
    """The session's row when its transcript was last read."""

    session_id: str
    updated_at: float
    tokens: int | None
    newest_id: str = ""
    rules: int = 1


class About(NamedTuple):
    """What must still be known of a session once the Gateway has dropped it."""

    job: str = ""  # the name of the scheduled job that it belongs to
    parent: str = ""
    forked_at: float = 0  # its calls before this are copies of its parent's


class Owned(NamedTuple):
    """A transcript that is known to be this session's."""

    session_id: str


class Counted(NamedTuple):
    """An archive whose calls are in the ledger."""

    folder: str
    changed_ns: int
    sha256: str
    kind: str
    marker: str
    rules: int = 1
    session_id: str = ""


class OwnCompaction(NamedTuple):
    """A compaction that the keeper began, by its row in the transcript."""

    row_id: str


class Choice(NamedTuple):
    """The threshold that economy took, and the time of the session's newest call when it did."""

    rollover_tokens: int | None
    at: float


class Reconciled(NamedTuple):
    """The Gateway's rows when its totals were last read. Totals before `settled_until` are not read again."""

    rows_digest: str = ""
    settled_until: float = 0


class Remainder(NamedTuple):
    """The calls that only the Gateway's totals show, for one transcript and period. They replace earlier ones."""

    session_id: str
    calls: Sequence[ModelCall]
    since: float = -math.inf
    until: float = math.inf

    def replaces(self, call: ModelCall) -> bool:
        return call.id.startswith(f"{self.session_id}@") and self.since <= call.at < self.until


Fact = Look | About | Owned | Counted | OwnCompaction | Choice | Reconciled
TABLES: dict[type[Fact], str] = {
    Look: "looks",
    About: "sessions",
    Owned: "transcripts",
    Counted: "archives",
    OwnCompaction: "compactions",
    Choice: "economy",
    Reconciled: "reconciled",
}


def facts_of(file: LedgerFile, key: str) -> list[Fact]:
    """Read what a meter starts from: all facts but the transcripts, of which a job has one for each run."""
    return [
        kind(*row[1:])
        for kind, table in TABLES.items()
        if kind is not Owned
        for row in file.rows(f"SELECT * FROM {table} WHERE key = ?", key)
    ]


def calls_where(file: LedgerFile, condition: str, *values: object) -> list[ModelCall]:
    return list(map(_call_from, file.database.execute(f"SELECT * FROM calls WHERE {condition}", values)))


def owner_of(file: LedgerFile, session_id: str) -> str | None:
    return next(
        (key for (key,) in file.rows("SELECT key FROM transcripts WHERE session_id = ?", session_id)), None
    )


def totals_since(file: LedgerFile, moment: float) -> dict[str, tuple[int, float]]:
    """Count each session's calls since then, and their tokens. A session without any is left out."""
    # Left to itself, SQLite reads every call through the index by session, to spare a sort.
    query = """SELECT key, count(*), total(uncached + cached + cache_write + output)
        FROM calls INDEXED BY calls_by_time WHERE at >= ? GROUP BY key"""
    return {key: (count, tokens) for key, count, tokens in file.rows(query, moment)}


def tokens_by_session(file: LedgerFile, since: float, providers: Sequence[str]) -> list[tuple[str, int]]:
    """Add up each session's tokens with these providers, most first. A fork's copies of calls do not count."""
    query = f"""SELECT key, sum(uncached + cached + cache_write + output) AS tokens
        FROM calls INDEXED BY calls_by_time LEFT JOIN sessions USING (key)
        WHERE at >= ? AND at >= coalesce(forked_at, 0) AND key != ''
        AND substr(model, 1, instr(model, '/') - 1) IN ({", ".join("?" * len(providers))})
        GROUP BY key ORDER BY tokens DESC"""
    return [(key, tokens) for key, tokens in file.rows(query, since, *providers)]


def parents(file: LedgerFile, keys: Iterable[str]) -> set[str]:
    """The sessions that spawned these, and so on upwards."""
    found: set[str] = set()
    waiting = list(keys)
    while waiting:
        for (parent,) in file.rows("SELECT parent FROM sessions WHERE key = ?", waiting.pop()):
            if parent and parent not in found:
                found.add(parent)
                waiting.append(parent)
    return found


def keys_in(file: LedgerFile, *tables: str) -> set[str]:
    return {key for table in tables for (key,) in file.rows(f"SELECT DISTINCT key FROM {table}")}


def write_fact(database: sqlite3.Connection, key: str, fact: Fact) -> None:
    _insert(database, TABLES[type(fact)], [(key, *fact)])


def write_calls(database: sqlite3.Connection, key: str, calls: Sequence[ModelCall]) -> None:
    """Store calls that were read. One that is there already changes only if older rules counted it."""
    stale = [(key, call.id, call.rules) for call in calls]
    database.executemany("DELETE FROM calls WHERE key = ? AND id = ? AND rules < ?", stale)
    _insert(database, "calls", [_row_from(key, call) for call in calls], if_there="IGNORE")
    # The first rules took each of Codex's remarks for a call, without any usage.
    database.executemany(
        "DELETE FROM calls WHERE key = ? AND model = ? AND rules = 1 AND uncached + cached + cache_write = 0",
        {(key, call.model) for call in calls if "#" in call.id},
    )


def write_remainder(database: sqlite3.Connection, key: str, remainder: Remainder) -> None:
    database.execute(
        "DELETE FROM calls WHERE transcript = ? AND at >= ? AND at < ?",
        (remainder.session_id, remainder.since, remainder.until),
    )
    _insert(database, "calls", [_row_from(key, call, remainder.session_id) for call in remainder.calls])


def unsettle(database: sqlite3.Connection, moment: float) -> None:
    """Have the Gateway's totals read again, as a call at `moment` may be one that a remainder stood for."""
    database.execute("UPDATE reconciled SET rows_digest = ''")
    database.execute("UPDATE reconciled SET settled_until = 0 WHERE settled_until > ?", (moment,))


def _insert(
    database: sqlite3.Connection, table: str, rows: Sequence[Sequence[object]], if_there: str = "REPLACE"
) -> None:
    if rows:
        places = ", ".join("?" * len(rows[0]))
        database.executemany(f"INSERT OR {if_there} INTO {table} VALUES ({places})", rows)


def _row_from(key: str, call: ModelCall, transcript: str | None = None) -> tuple[object, ...]:
    tokens = (call.uncached, call.output, call.cached, call.cache_write)
    costs = (call.cost, *(call.parts or [None] * 4))
    place = (call.cause, call.opens_turn, call.before, call.note)
    return (
        key,
        call.id,
        call.at,
        call.model,
        *tokens,
        *costs,
        *place,
        call.is_metered,
        call.rules,
        call.seconds,
        transcript,
    )


def _call_from(row: tuple[Any, ...]) -> ModelCall:
    name, at, model, uncached, output, cached, written, cost = row[1:9]
    parts: Any = None if row[9] is None else row[9:13]
    cause, opens_turn, before, note, is_metered, rules, seconds = row[13:20]
    usage = (uncached, output, cached, written, cost, parts)
    return ModelCall(
        name, at, model, *usage, cause, bool(opens_turn), before, note, bool(is_metered), rules, seconds
    )
