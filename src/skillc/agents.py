"""Sends a model's tool calls to the gateway and returns the results in the provider's format."""

import os
from collections.abc import Mapping
from typing import Any, Self

from skillc.core.diagnostics import suggestion
from skillc.core.jsonvalue import Json, MalformedJsonError, dumps, loads
from skillc.core.tools.providers import DIALECTS, Offer, Provider, offer
from skillc.core.wire.problems import Problem
from skillc.gateway.mcp.client import TOKEN_VARIABLE, GatewayClient, GatewayError
from skillc.gateway.mcp.messages import UnknownTool, error_result, malformed, result_text

__all__ = ["GatewayError", "Toolbox"]


class Toolbox:
    """The tools that a gateway offers to one token, in one provider's dialect.

    `provider` is `anthropic`, `openai` (the Responses API) or `openai-chat` (Chat Completions).
    Pass `strict=True` if the model is given strict definitions. `token` defaults to SKILLC_TOKEN.
    """

    def __init__(
        self, url: str, provider: Provider, *, token: str | None = None, strict: bool = False
    ) -> None:
        if provider not in DIALECTS:
            raise ValueError(f"unknown provider {provider!r}; {suggestion(provider, DIALECTS)}")
        self._gateway = GatewayClient(
            url, os.environ.get(TOKEN_VARIABLE) if token is None else token
        )
        self._provider = provider
        self._strict = strict
        self._offers: dict[str, Offer] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._gateway.close()

    def definitions(self) -> list[Any]:
        """Returns the `tools` for a request to the model, from the currently active versions."""
        self._offers = offer(self._gateway.tools(), self._provider, self._strict)
        return [offer.definition for offer in self._offers.values()]

    def run(self, call: object) -> Any:
        """Runs a tool call, given as the SDK's object or as a dictionary.

        Returns the result to send to the model, which includes any error that the model can fix.
        Other failures raise GatewayError.
        """
        if self._provider == "anthropic":
            text, failed = self._send(_field(call, "name"), dumps(_field(call, "input")))
            result = {"type": "tool_result", "tool_use_id": _field(call, "id"), "content": text}
            return result | {"is_error": failed}
        function = call if self._provider == "openai" else _field(call, "function")
        text, _ = self._send(_field(function, "name"), _field(function, "arguments") or "{}")
        if self._provider == "openai-chat":
            return {"role": "tool", "tool_call_id": _field(call, "id"), "content": text}
        return {"type": "function_call_output", "call_id": _field(call, "call_id"), "output": text}

    def _send(self, name: str, arguments: str) -> tuple[str, bool]:
        try:
            result = self._gateway.call(name, self._undo_strict_rewrite(name, loads(arguments)))
        except MalformedJsonError as error:
            result = error_result(malformed(error).document(""))
        except Problem as problem:
            result = error_result(problem.document(""))
        except UnknownTool:
            result = error_result(Problem("not_found", "There is no such tool.").document(""))
        return result_text(result), result.get("isError", False)

    def _undo_strict_rewrite(self, name: str, values: Json) -> Json:
        if not isinstance(values, dict):
            raise MalformedJsonError("they must be an object")
        if self._strict and name not in self._offers:
            self.definitions()
        known = self._offers.get(name)
        return known.input.undo(values, ()) if known else values


def _field(call: object, name: str) -> Any:
    return call[name] if isinstance(call, Mapping) else getattr(call, name)
