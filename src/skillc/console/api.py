"""The API pages: each skill's operations, and a form that sends one to the gateway."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from starlette.responses import Response

from skillc.console import reference
from skillc.console.forms import MAX_FORM_BYTES, Fields, text_fields
from skillc.console.rendering import link
from skillc.console.request_form import RequestForm
from skillc.console.sending import Answer, CutOff, send, why_not_sendable
from skillc.console.sessions import Recent
from skillc.console.skills import live_versions
from skillc.console.visit import Page, PageError, Visit
from skillc.core.contract.model import Contract
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.tools.tool import Tool, all_tools
from skillc.core.wire.client import EncodedRequest
from skillc.core.wire.messages import File
from skillc.registry.connection import timestamp
from skillc.registry.location import NoRegistry
from skillc.registry.releases import versions
from skillc.registry.releases.status import SkillStatus, status_of

_MAX_TRIALS = 100
_MAX_UNCONFIRMED = 20


class Selection(NamedTuple):
    """The skill, version and operation that the address names, or the defaults for them."""

    skill_ids: list[str]
    skill: SkillStatus
    released: list[int]
    live: list[int]
    contract: Contract
    tools: dict[str, Tool]
    tool: Tool | None

    def link(self, *segments: str, **query: object) -> str:
        name = self.tool and self.tool.operation.name
        path = "api", self.skill.skill_id, *segments
        return link(*path, version=self.contract.version, operation=name, **query)


@dataclass(frozen=True)
class Trial:
    """One request from the form. It is kept, so that a reload shows it and sends nothing."""

    owner: str
    address: str
    """The address of the form, which names the skill, the version and the operation."""
    tool: Tool
    fields: Fields
    file_names: list[str]
    is_live: bool
    sent_at: str = ""
    answer: Answer | None = None
    cut_off: CutOff | None = None


class ApiPages:
    def __init__(self) -> None:
        self._trials = Recent[Trial](_MAX_TRIALS)
        self._unconfirmed = Recent[EncodedRequest](_MAX_UNCONFIRMED)
        """The live writes that wait for confirmation, under the keys of their trials."""
        form = Page("GET", "/api/{skill}", self._show)
        question = Page("GET", "/api/{skill}/confirm", self._ask)
        self.pages = [
            *(Page("GET", "/api", self._show), form, question),
            Page("POST", form.path, self._submit, form=form, max_bytes=_max_form_bytes),
            Page("POST", question.path, self._confirm, form=question),
        ]

    def _show(self, visit: Visit) -> Response:
        chosen = _selection(visit)
        if (tool := chosen.tool) is None:
            return visit.render("api", **chosen._asdict())
        form, trial = RequestForm(tool.operation), self._trial(visit, chosen)
        fields = trial.fields if trial else visit.form
        return visit.render(
            "api",
            **chosen._asdict(),
            reference=reference.describe_operation(chosen.contract, tool.operation),
            form=form,
            action=chosen.link(),
            values=form.entered(fields) if fields else form.example(tool),
            is_refilled=bool(fields),
            trial=trial,
            hint=why_not_sendable(visit),
        )

    def _submit(self, visit: Visit) -> Response:
        chosen, is_live = _selection(visit), visit.text("target") == "live"
        if chosen.tool is None:
            raise SkillcError("This version has no operations.")
        if hint := why_not_sendable(visit):
            raise SkillcError(hint)
        prefix, operation = _prefix(chosen, is_live=is_live), chosen.tool.operation
        request = RequestForm(operation).request(visit.form)
        files = (value for _, value in visit.form.multi_items() if isinstance(value, File))
        names = [str(file.filename) for file in files]
        trial = Trial(
            visit.actor, chosen.link(), chosen.tool, text_fields(visit.form), names, is_live
        )
        key = self._trials.add(trial)
        if is_live and not chosen.tool.annotations["readOnlyHint"]:
            self._unconfirmed.put(key, request)
            return visit.redirect(chosen.link("confirm", trial=key))
        self._trials.put(key, _sent(trial, send(visit, prefix, request, operation.timeout)))
        return visit.redirect(f"{chosen.link(trial=key)}#result")

    def _ask(self, visit: Visit) -> Response:
        chosen, key = _selection(visit), visit.text("trial")
        trial, request = self._required_trial(visit, chosen), self._unconfirmed.get(key)
        if request is None:
            return _show_outcome(visit, chosen, trial)
        return visit.render(
            "confirm_call",
            tool=trial.tool,
            trial=trial,
            request=request,
            effects=reference.describe_operation(chosen.contract, trial.tool.operation).effects,
            action=chosen.link("confirm", trial=key),
            back=f"{chosen.link(trial=key)}#try",
        )

    def _confirm(self, visit: Visit) -> Response:
        chosen, key = _selection(visit), visit.text("trial")
        trial, prefix = self._required_trial(visit, chosen), _prefix(chosen, is_live=True)
        # Only one request can take it out, even if the question is open in two tabs.
        if request := self._unconfirmed.pop(key):
            self._trials.put(key, _sent(trial, None))
            try:
                trial = _sent(trial, send(visit, prefix, request, trial.tool.operation.timeout))
            except SkillcError:
                self._unconfirmed.put(key, request)
                raise
            finally:
                self._trials.put(key, trial)
        return _show_outcome(visit, chosen, trial)

    def _trial(self, visit: Visit, chosen: Selection) -> Trial | None:
        trial = self._trials.get(visit.text("trial"))
        is_own = trial and (trial.owner, trial.address) == (visit.actor, chosen.link())
        return trial if is_own else None

    def _required_trial(self, visit: Visit, chosen: Selection) -> Trial:
        if trial := self._trial(visit, chosen):
            return trial
        raise RefusedError("The console no longer has this request. Calls shows if it was sent.")


def _sent(trial: Trial, outcome: Answer | CutOff | None) -> Trial:
    """Without an outcome, the call is still running."""
    return replace(
        trial,
        sent_at=timestamp(datetime.now(UTC)),
        answer=outcome if isinstance(outcome, Answer) else None,
        cut_off=outcome if isinstance(outcome, CutOff) else None,
    )


def _show_outcome(visit: Visit, chosen: Selection, trial: Trial) -> Response:
    address = chosen.link(trial=visit.text("trial"))
    if trial.sent_at:
        return visit.redirect(f"{address}#result")
    notice = "Nothing was sent: the request waited too long for confirmation. Send it again."
    return visit.redirect(address, notice, "warn")


def _selection(visit: Visit) -> Selection:
    with visit.registry() as db:
        skill_ids = versions.skill_ids(db)
        if not (skill_id := visit.text("skill") or next(iter(skill_ids), "")):
            raise NoRegistry("the database")
        skill = status_of(db, skill_id)
        released = [entry.version for entry in skill.versions if entry.digest]
        live = live_versions(skill)
        version = visit.number("version") or max(live or released, default=1)
        contract = versions.require(db, skill_id, version).contract
    tools = {tool.operation.name: tool for tool in all_tools(contract)}
    by_name = {tool.operation.operation_id: tool for tool in tools.values()} | tools
    name = visit.text("operation") or next(iter(tools), "")
    if name and name not in by_name:
        raise PageError(404, "No such operation", f"Version {version} has no operation {name}.")
    return Selection(skill_ids, skill, released, live, contract, tools, by_name.get(name))


def _max_form_bytes(visit: Visit) -> int:
    """The skill's limit for a body, with room for the other fields."""
    return _selection(visit).contract.limits.body_bytes + MAX_FORM_BYTES


def _prefix(chosen: Selection, *, is_live: bool) -> str:
    skill_id, version = chosen.skill.skill_id, chosen.contract.version
    if not is_live:
        return f"/staging/{skill_id}/{version}"
    if version not in chosen.live:
        raise SkillcError(f"Nothing was sent: version {version} is not the live one.")
    return f"/skills/{skill_id}"
