"""What the review and the data map say about calls of a model."""

from collections.abc import Iterator
from dataclasses import replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact
from skillc.compiler.diff.effects import KindReview
from skillc.compiler.diff.exposure import Slots, exposures
from skillc.compiler.diff.permissions import differing, for_review
from skillc.compiler.diff.personal_fields import Recipient, message_fields
from skillc.core.contract.effects import Effect
from skillc.core.contract.model import Contract
from skillc.core.jsonvalue import dumps
from skillc.effects.llm.declaration import NAME, ModelCall, model_calls


class LlmReview(KindReview):
    def changes(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        before, after = model_calls(old), model_calls(new)
        for name in before | after:
            for what, steps in _differences(before.get(name), after.get(name)):
                change = for_review(rules.MODEL_CALL, f"{NAME} {name}", what, NAME, name, *steps)
                yield change if name in after else replace(change, impact=Impact.SAFE)

    def exposures(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        return exposures(_slots(old), _slots(new), "", "")

    def recipient(self, effect: Effect) -> Recipient:
        assert isinstance(effect, ModelCall)
        fields = message_fields(effect.operation, "request")
        return Recipient(effect.provider, NAME, effect.operation.name, [], fields)


REVIEW = LlmReview()


def _differences(old: ModelCall | None, new: ModelCall | None) -> Iterator[tuple[str, list[str]]]:
    """A prompt is quoted whole, since a reviewer approves every word of it."""
    if new is None:
        yield "was removed", []
    elif old is None:
        yield f"is new, and asks {new.full_model}: {dumps(new.prompt)}", []
    else:
        if old.full_model != new.full_model:
            yield f"the model went from {old.full_model} to {new.full_model}", ["model"]
        if old.prompt != new.prompt:
            yield f"the prompt changed, and is now: {dumps(new.prompt)}", ["prompt"]
        if old.max_tokens != new.max_tokens:
            yield f"max_tokens went from {old.max_tokens} to {new.max_tokens}", ["max_tokens"]
        for name in differing(old.params, new.params):
            yield f"{name} changed in its params", ["params", name]
        if old.returns_text != new.returns_text:
            yield "returns changed", ["returns"]


def _slots(contract: Contract | None) -> Slots:
    slots: Slots = {}
    for name, call in model_calls(contract).items():
        slots[name] = f"{NAME} {name}, its answer", [call.returns]
        for key, schema in call.params.items():
            slots[name, key] = f"{NAME} {name}, {key} in its params", [schema]
    return slots
