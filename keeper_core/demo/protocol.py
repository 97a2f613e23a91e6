"""Methods, their scopes and their parameters. A handler's signature is its schema."""

import inspect
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, TypeVar

Json = dict[str, Any]
Handler = TypeVar("Handler", bound=Callable[..., Any])

VERSION = "2026.9.6"
READ, WRITE, ADMIN = SCOPES = ("operator.read", "operator.write", "operator.admin")


class RequestError(Exception):
    """What the Gateway answers with `ok: false`."""

    def __init__(self, message: str, code: str = "INVALID_REQUEST", **extra: Any) -> None:
        super().__init__(message)
        self.wire = {"code": code, "message": message, **extra}


@dataclass(frozen=True)
class Method:
    name: str
    scope: str
    handler: Callable[..., Any]

    def check_scope(self, granted: Collection[str]) -> None:
        """Refuse a caller that lacks the method's scope. Each scope includes the ones before it."""
        if not any(scope in granted for scope in SCOPES[SCOPES.index(self.scope) :]):
            raise RequestError(f"missing scope: {self.scope}", "FORBIDDEN")

    def arguments(self, params: Json) -> Json:
        """The wire's `sessionKey` as the handler's `session_key`."""
        _world, *parameters = inspect.signature(self.handler).parameters.values()
        known = {_camel_case(parameter.name): parameter for parameter in parameters}
        for name in params.keys() - known.keys():
            raise RequestError(f"invalid {self.name} params: at root: unexpected property '{name}'")
        for name, parameter in known.items():
            if parameter.default is parameter.empty and name not in params:
                raise RequestError(f"invalid {self.name} params: must have required property '{name}'")
        return {known[name].name: value for name, value in params.items()}


class Methods(dict[str, Method]):
    def serve(self, name: str, scope: str) -> Callable[[Handler], Handler]:
        def register(handler: Handler) -> Handler:
            self[name] = Method(name, scope, handler)
            return handler

        return register


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def without_none(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)
