"""OpenAI's Chat Completions API, which many other servers offer too."""

from collections.abc import Sequence
from typing import ClassVar

import openai
from openai.types.chat import ChatCompletionContentPartParam, ChatCompletionMessageParam

from skillc.core.jsonvalue import Json
from skillc.effects.llm.declaration import PDF, ModelCall
from skillc.effects.llm.runtime.messages import Completion, Correction, Media
from skillc.effects.llm.runtime.transport import PLACEHOLDER_KEY, PLACEHOLDER_URL, Sdk
from skillc.runtime.effects.provider import Setup

_FAILURES = {
    "length": "was cut off at max_tokens",
    "content_filter": "was stopped by a content filter",
}


class OpenAiSdk(Sdk):
    security: ClassVar[Json] = {"type": "http", "scheme": "bearer"}

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._client = openai.AsyncOpenAI(
            api_key=PLACEHOLDER_KEY,
            base_url=PLACEHOLDER_URL,
            http_client=self._http,
            max_retries=0,
            timeout=None,
        )

    async def complete(
        self,
        call: ModelCall,
        schema: dict[str, Json],
        message: Sequence[str | Media],
        correction: Correction | None,
        headers: dict[str, str],
    ) -> Completion:
        # A server for a model without vision may take only a string.
        content = str(message[0]) if len(message) == 1 else list(map(_part, message))
        messages: list[ChatCompletionMessageParam] = [
            {"role": "system", "content": call.prompt},
            {"role": "user", "content": content},
        ]
        if correction:
            messages.append({"role": "assistant", "content": correction.answer})
            messages.append({"role": "user", "content": correction.request})
        answer = await self._client.chat.completions.create(
            model=call.model,
            messages=messages,
            max_completion_tokens=call.max_tokens,
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": schema, "strict": True},
            },
            extra_headers=headers,
        )
        choice, usage = answer.choices[0], answer.usage
        refusal = "refused to answer" if choice.message.refusal else ""
        failure = refusal or _FAILURES.get(choice.finish_reason, "")
        tokens = (usage.prompt_tokens, usage.completion_tokens) if usage else (None, None)
        return Completion(choice.message.content or "", failure, *tokens)


def _part(part: str | Media) -> ChatCompletionContentPartParam:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = f"data:{part.media_type};base64,{part.base64}"
    if part.media_type == PDF:
        return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


SDK = OpenAiSdk
