"""Rules for `x-skill.llm`."""

from collections.abc import Iterator

from skillc.compiler.lint_rule import lint_rule
from skillc.compiler.spec.files import Finding
from skillc.compiler.spec.model import Spec
from skillc.core.jsonvalue import pointer
from skillc.effects.llm.declaration import NAME, is_attachable, model_calls


@lint_rule(
    "llm-name",
    "Model calls use the name `llm` in `x-effects` and in environment variables.",
    "give the upstream or the called skill another name",
)
def llm_name(spec: Spec) -> Iterator[Finding]:
    skill = spec.contract.document["x-skill"]
    for key in ("upstreams", "skills"):
        if skill.get(NAME) and NAME in skill.get(key, ()):
            message = f"x-skill has both {NAME} and an entry of {key} with that name"
            yield Finding(pointer("x-skill", key, NAME), message)


@lint_rule(
    "llm-returns",
    "A provider refuses a request whose output schema exceeds its limits.",
    "make `returns` smaller, or split the work between several calls",
)
def llm_returns(spec: Spec) -> Iterator[Finding]:
    for call in model_calls(spec.contract).values():
        from skillc.effects.llm.output import OutputFormat  # Most specs need no tool schemas.

        if shortfall := OutputFormat(call).shortfall:
            message = f"{call.provider} cannot be asked for this schema: {shortfall}"
            yield Finding(call.returns.pointer, message)


@lint_rule(
    "llm-attachment",
    "A model takes only images and PDFs as files, and must be told which type each one has.",
    "set contentMediaType to application/pdf, or to a type such as image/png",
)
def llm_attachment(spec: Spec) -> Iterator[Finding]:
    for call in model_calls(spec.contract).values():
        for name, attachment in call.attachments.items():
            at = call.params[name].pointer
            if attachment.media_type and not is_attachable(attachment.media_type):
                yield Finding(at, f"{name} is a file of the type {attachment.media_type}")
            elif attachment.is_base64 and not attachment.is_concrete:
                yield Finding(at, f"{name} is Base64 text, which does not say its own type")


RULES = (llm_name, llm_returns, llm_attachment)
