"""The methods that change nothing, transcripts aside."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Collection

from keeper_core.base.text import iso_stamp
from keeper_core.demo.protocol import READ, Json, Methods, milliseconds
from keeper_core.demo.world import World
from keeper_core.transcript.messages import Message

methods = Methods()


@methods.serve("gateway.identity.get", READ)
def identity(world: World) -> Json:
    return {"deviceId": world.identity}


@methods.serve("status", READ)
def gateway_status(world: World, include_channel_summary: bool = True) -> Json:
    mains = filter(None, (world.find(f"agent:{agent}:main") for agent in world.agents))
    return {"queuedSystemEvents": [text for session in mains for text in session.events]}


@methods.serve("sessions.list", READ)
def list_sessions(world: World, limit: int = 100, offset: int = 0, include_global: bool = False) -> Json:
    listed = (session for session in world.sessions.values() if not session.fields.get("archived"))
    sessions = sorted(listed, key=lambda session: session.updated_at, reverse=True)
    return {
        "sessions": [world.live_row(session) for session in sessions[offset : offset + limit]],
        "totalCount": len(sessions),
        **_paging(len(sessions), offset + limit),
    }


@methods.serve("sessions.describe", READ)
def describe(world: World, key: str) -> Json:
    session = world.find(key)
    return {"session": world.row(session) if session else None}


@methods.serve("sessions.subscribe", READ)
def subscribe(world: World) -> Json:
    """The server, which knows the socket, does the rest."""
    return {"subscribed": True}


@methods.serve("sessions.branches.list", READ)
def list_branches(world: World, session_key: str) -> Json:
    session = world.existing(session_key)
    return {
        "branches": [
            {
                "leafEntryId": Message(branch[-1]).id,
                "active": branch is session.messages,
                "updatedAt": iso_stamp(Message(branch[-1]).at),
            }
            for branch in (session.messages, *reversed(session.branches))
            if branch
        ]
    }


@methods.serve("sessions.usage", READ)
def metering(
    world: World,
    start_date: str = "",
    end_date: str = "",
    limit: int = 50,
    agent_scope: str = "",
    key: str = "",
    include_context_weight: bool = False,
) -> Json:
    """The totals of every transcript. As on a real Gateway, a copy counts again, and an ended one has no key."""
    if include_context_weight:
        return {"sessions": [{"key": world.existing(key).key, "contextWeight": world.prompt_report}]}
    totals = []
    for session in world.sessions.values():
        transcripts: dict[str, dict[str, Message]] = defaultdict(dict)
        for session_id, rows in (*session.ended, (session.session_id, session.messages)):
            transcripts[session_id] |= {row.id: row for row in map(Message, rows)}
        for session_id, by_id in transcripts.items():
            key = (
                session.key
                if session_id == session.session_id
                else f"agent:{session.key.split(':')[1]}:{session_id}"
            )
            within = [row for row in by_id.values() if start_date <= _date(row.at) <= end_date]
            if within:
                totals.append({"key": key, "sessionId": session_id, "usage": _totals(within)})
    return {"sessions": totals[:limit]}


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def _totals(rows: list[Message]) -> Json:
    models: dict[str, Json] = defaultdict(lambda: {"count": 0, "totals": Counter()})
    quarters: Counter[int] = Counter()
    for row in rows:
        usage = row.usage
        if usage.prompt:
            models[row.model]["count"] += 1
            billed = {"input": usage.uncached, "output": usage.output, "cacheRead": usage.cached}
            models[row.model]["totals"].update(
                billed | {"cacheWrite": usage.cache_write, "totalCost": usage.cost}
            )
            quarters[int(row.at // 900)] += usage.prompt + usage.output
    return {
        "firstActivity": milliseconds(min((row.at for row in rows), default=0)),
        "lastActivity": milliseconds(max((row.at for row in rows), default=0)),
        "totalTokens": quarters.total(),
        "modelUsage": [
            {"provider": name.partition("/")[0], "model": name.partition("/")[2], **used}
            for name, used in models.items()
        ],
        "utcQuarterHourTokenUsage": [
            {
                "date": _date(quarter * 900),
                "quarterIndex": quarter % 96,
                "totalTokens": tokens,
            }
            for quarter, tokens in quarters.items()
        ],
    }


@methods.serve("usage.status", READ)
def quota(world: World) -> Json:
    return {"updatedAt": milliseconds(time.time()), "providers": world.plans}


@methods.serve("cron.runs", READ)
def cron_runs(world: World, scope: str = "job", limit: int = 50, offset: int = 0) -> Json:
    return {"entries": [], "hasMore": False}


@methods.serve("tasks.list", READ)
def list_tasks(world: World, session_key: str, status: Collection[str] = ("running", "completed")) -> Json:
    session = world.find(session_key)
    tasks = [
        {
            "kind": "subagent",
            "title": child.fields["displayName"],
            "status": "running" if child.runs else "completed",
            "childSessionKey": child.key,
            "createdAt": milliseconds(child.created_at),
        }
        for child in (session.subagents if session else [])
    ]
    return {"tasks": [task for task in tasks if task["status"] in status]}


@methods.serve("progressCard.get", READ)
def progress_card(world: World, session_key: str) -> Json:
    session = world.find(session_key)
    return {"card": session.card if session else None}


@methods.serve("cron.list", READ)
def list_cron_jobs(world: World, session_key: str | None = None, limit: int = 200, offset: int = 0) -> Json:
    jobs = [job for job in world.cron_jobs if job["enabled"] and session_key in (None, job.get("sessionKey"))]
    return {"jobs": jobs[offset : offset + limit], **_paging(len(jobs), offset + limit)}


@methods.serve("memory.search", READ)
def search_memory(world: World, query: str, agent_id: str = "main", max_results: int = 6) -> Json:
    wanted = _words(query)
    hits: list[Json] = [
        {"path": path, "startLine": 1, "endLine": 1, "score": len(shared) / len(wanted), "snippet": text}
        for path, text in world.memories.items()
        if (shared := wanted & _words(text))
    ]
    return {"results": sorted(hits, key=lambda hit: hit["score"], reverse=True)[:max_results]}


@methods.serve("agents.list", READ)
def list_agents(world: World) -> Json:
    return {
        "agents": [
            {"id": agent, "model": {"primary": model}, "workspace": str(world.home / ".openclaw/workspace")}
            for agent, model in world.agents.items()
        ]
    }


@methods.serve("config.get", READ)
def configuration(world: World) -> Json:
    providers: Json = {}
    for name, entry in world.models.items():
        provider, _, model = name.partition("/")
        providers.setdefault(provider, {"models": []})["models"].append({**entry, "id": model})
    config = {**world.config, "models": {"providers": providers}}
    return {"config": config, "resolved": config, "hash": world.config_hash}


@methods.serve("config.schema.lookup", READ)
def look_up_setting(world: World, path: str) -> Json:
    return {"reloadKind": "restart" if path.startswith("gateway") else "hot"}


def _paging(total: int, end: int) -> Json:
    return {"hasMore": end < total, "nextOffset": end if end < total else None}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))
