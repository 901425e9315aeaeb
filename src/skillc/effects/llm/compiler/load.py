"""Completes `x-skill.llm` with the text of each `prompt_file`."""

from skillc.compiler.spec.load import Loading
from skillc.compiler.spec.validation import mapping_at
from skillc.core.jsonvalue import pointer


def complete(loading: Loading) -> None:
    calls = mapping_at(loading.skill, "llm")
    loading.check_names(calls, "/x-skill/llm")
    for name, call in calls.items():
        if not isinstance(call, dict):
            continue
        at = pointer("x-skill", "llm", name)
        if ("prompt" in call) == ("prompt_file" in call):
            message = f"{name} needs exactly one of prompt and prompt_file"
            loading.report(at, "extension", message, "give the text, or a file that holds it")
            continue
        loading.include_text(call, at, "prompt_file", "prompt")
        if isinstance(call.get("prompt"), str) and not call["prompt"].strip():
            hint = "write the instructions for the model"
            loading.report(f"{at}/prompt", "extension", f"the prompt of {name} is empty", hint)
