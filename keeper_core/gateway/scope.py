"""With `session.scope: "global"`, every agent has a session named `global`.

The keeper needs one key for each: `global` for the agent main, and `global:AGENT` for any other.
"""

from keeper_core.gateway.wire import Json

GLOBAL = "global"


def global_key(agent: str | None) -> str:
    return GLOBAL if agent in (None, "main") else f"{GLOBAL}:{agent}"


def global_agent(key: str) -> str | None:
    """The agent whose global session this is. None for an ordinary key."""
    name, _, agent = key.partition(":")
    return agent or "main" if name == GLOBAL else None


def addressed(params: Json) -> Json:
    """A request's parameters, with the keeper's key as the Gateway knows it."""
    for name in ("key", "sessionKey"):
        if agent := global_agent(params.get(name, "")):
            return {**params, name: GLOBAL, "agentId": agent}
    return params
