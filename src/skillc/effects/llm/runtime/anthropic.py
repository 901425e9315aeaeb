"""Anthropic's Messages API."""

import logging
from collections.abc import Sequence
from typing import ClassVar, cast

import anthropic
from anthropic.types import ContentBlockParam, MessageParam

from skillc.core.jsonvalue import Json
from skillc.effects.llm.declaration import PDF, ModelCall
from skillc.effects.llm.runtime.messages import Completion, Correction, Media
from skillc.effects.llm.runtime.transport import PLACEHOLDER_KEY, PLACEHOLDER_URL, Sdk
from skillc.runtime.effects.provider import Setup

_FAILURES = {
    "refusal": "refused to answer",
    "max_tokens": "was cut off at max_tokens",
    "model_context_window_exceeded": "was cut off at the end of its context",
}
_MARK = "x-skillc-request"

# At the level DEBUG, the SDK logs each request with its content. Other users of the SDK keep that.
logging.getLogger("anthropic._base_client").addFilter(lambda record: _MARK not in str(record.args))


class AnthropicSdk(Sdk):
    security: ClassVar[Json] = {"type": "apiKey", "in": "header", "name": "x-api-key"}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._client = anthropic.AsyncAnthropic(
            api_key=PLACEHOLDER_KEY,
            base_url=PLACEHOLDER_URL,
            http_client=self._http,
            max_retries=0,
            timeout=None,
            open_telemetry=False,
        )

    async def complete(
        self,
        call: ModelCall,
        schema: dict[str, Json],
        message: Sequence[str | Media],
        correction: Correction | None,
        headers: dict[str, str],
    ) -> Completion:
        messages: list[MessageParam] = [{"role": "user", "content": list(map(_block, message))}]
        if correction:
            messages.append({"role": "assistant", "content": correction.answer})
            messages.append({"role": "user", "content": correction.request})
        answer = await self._client.messages.create(
            model=call.model,
            system=call.prompt,
            messages=messages,
            max_tokens=call.max_tokens,
            output_config={"format": {"type": "json_schema", "schema": schema}},
            extra_headers=headers | {_MARK: "1"},
        )
        text = "".join(block.text for block in answer.content if block.type == "text")
        failure = _FAILURES.get(answer.stop_reason or "", "")
        return Completion(text, failure, answer.usage.input_tokens, answer.usage.output_tokens)


def _block(part: str | Media) -> ContentBlockParam:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    block = {"type": "document" if part.media_type == PDF else "image", "source": source}
    return cast(ContentBlockParam, block)


SDK = AnthropicSdk
