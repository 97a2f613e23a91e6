"""The methods that change nothing, transcripts aside."""

import re
from collections.abc import Collection

from keeper_core.demo.protocol import READ, Json, Methods, milliseconds
from keeper_core.demo.world import World
from keeper_core.gateway.messages import Message

methods = Methods()


@methods.serve("gateway.identity.get", READ)
def identity(world: World) -> Json:
    return {"deviceId": world.identity}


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
            {"leafEntryId": Message(branch[-1]).id, "active": branch is session.messages}
            for branch in (session.messages, *reversed(session.branches))
            if branch
        ]
    }


@methods.serve("sessions.usage.timeseries", READ)
def usage_points(world: World, key: str) -> Json:
    session = world.existing(key)
    return {
        "points": [
            {**message["usage"], "timestamp": message["timestamp"], "cost": message["usage"]["cost"]["total"]}
            for message in session.before_resets + session.messages
            if "usage" in message
        ]
    }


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
    return {"config": {**world.config, "models": {"providers": providers}}}


def _paging(total: int, end: int) -> Json:
    return {"hasMore": end < total, "nextOffset": end if end < total else None}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text.lower()))
