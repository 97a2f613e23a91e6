"""The subscriptions that the Gateway is signed in to, as their providers report them."""

import asyncio

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire

_FRESH_SECONDS = 90
_PAUSES = (0.3, 0.7, 1, 2)


class PlanWindow(Wire, frozen=True):
    label: str
    used_percent: float
    reset_at: float | None = None  # in milliseconds


class Plan(Wire, frozen=True):
    provider: str
    plan: str | None = None
    windows: tuple[PlanWindow, ...] = ()


class _Plans(Wire, frozen=True):
    updated_at: float
    providers: tuple[Plan, ...] = ()


async def read_plans(gateway: Gateway) -> tuple[Plan, ...]:
    """The Gateway answers with what it last heard, however old, and only then asks the provider."""
    found = await gateway.read(_Plans, "usage.status")
    for pause in _PAUSES:
        if gateway.now() - found.updated_at / 1000 < _FRESH_SECONDS:
            break
        await asyncio.sleep(pause)
        found = await gateway.read(_Plans, "usage.status")
    return found.providers
