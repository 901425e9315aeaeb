"""What the review and the data map say about calls of upstreams."""

from collections.abc import Iterator
from dataclasses import replace

from skillc.compiler.diff import rules
from skillc.compiler.diff.change import Change, Impact, shown
from skillc.compiler.diff.effects import KindReview
from skillc.compiler.diff.exposure import api_exposures
from skillc.compiler.diff.operations import MessageComparer, paired, route, title
from skillc.compiler.diff.permissions import for_review
from skillc.compiler.diff.personal_fields import Recipient, message_fields
from skillc.compiler.diff.schemas import is_same
from skillc.core.contract.effects import ApiCall, Effect
from skillc.core.contract.model import Api, Contract, Operation
from skillc.core.jsonvalue import Json
from skillc.effects.upstream.declaration import document_pointer


class UpstreamReview(KindReview):
    def changes(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        earlier = old.upstreams if old else {}
        for name in {**earlier, **new.upstreams}:
            yield from _upstream(name, earlier.get(name), new.upstreams.get(name))

    def exposures(self, old: Contract | None, new: Contract) -> Iterator[Change]:
        for name, api in new.upstreams.items():
            before = old.upstreams.get(name) if old else None
            yield from api_exposures(before, api, f"upstream {name}, ", document_pointer(name))

    def recipient(self, effect: Effect) -> Recipient:
        return api_recipient(effect, list(map(str, _servers(effect.api))))


REVIEW = UpstreamReview()


def api_recipient(effect: Effect, servers: list[str]) -> Recipient:
    assert isinstance(effect, ApiCall)
    owner, call = effect.name.partition(".")[0], effect.operation
    return Recipient(owner, effect.kind, title(call), servers, message_fields(call, "request"))


def _upstream(name: str, old: Api | None, new: Api | None) -> Iterator[Change]:
    place, steps = f"upstream {name}", ("upstreams", name, "operations")
    messages = MessageComparer(old, new) if old and new else None
    for before, after in paired(old, new):
        if before and not after:
            gone = for_review(
                rules.UPSTREAM, place, f"may no longer call {call_text(before)}", *steps
            )
            yield replace(gone, impact=Impact.SAFE)
        elif after and not before:
            yield for_review(rules.UPSTREAM, place, f"may now call {call_text(after)}", *steps)
        elif before and after and messages:
            if call_text(before) != call_text(after):
                what = f"{call_text(before)} became {call_text(after)}"
                yield for_review(rules.UPSTREAM, place, what, *steps)
            if old and new and not is_same(_credentials(old, before), _credentials(new, after)):
                what = f"{title(after)} takes its secret differently"
                yield for_review(rules.UPSTREAM, place, what, *steps)
            for change in messages.changes(before, after, f"{place}, {title(after)}"):
                # The skill is the caller here, so its own callers are not affected.
                yield replace(
                    change,
                    rule=rules.UPSTREAM.id,
                    impact=Impact.REVIEW,
                    what=change.what + ("; this may break the handlers" if change.breaks else ""),
                    pointer=document_pointer(name) + change.pointer,
                )
    if old and new and _servers(old) != _servers(new):
        what = f"its servers went from {shown(_servers(old))} to {shown(_servers(new))}"
        yield for_review(rules.UPSTREAM, place, what, "upstreams", name, "document", "servers")


def call_text(operation: Operation) -> str:
    name = f"{operation.operation_id}, " if operation.operation_id else ""
    return f"{name}{route(operation)} ({'writes' if operation.writes else 'reads'})"


def _credentials(api: Api, operation: Operation) -> Json:
    schemes = api.document.get("components", {}).get("securitySchemes", {})
    return [
        [[schemes.get(name, {}).get(key) for key in ("type", "scheme", "in", "name")], list(scopes)]
        for alternative in operation.security
        for name, scopes in alternative.items()
    ]


def _servers(api: Api) -> list[Json]:
    return [server.get("url") for server in api.document.get("servers", ())]
