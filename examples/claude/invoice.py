"""Claude turns free text into a create_invoice call: the model parses, the skill executes.

export ANTHROPIC_API_KEY=... SKILLC_TOKEN=$(skillc keys create claude --scope create_invoice)
python examples/claude/invoice.py "Bill Muster GmbH, Königstraße 12, 70173 Stuttgart ..."
"""

import argparse
import sys

import anthropic
from anthropic.types import MessageParam

from skillc.agents import GatewayError, Toolbox

MAX_TURNS = 6
SYSTEM = (
    "You turn invoice requests into tool calls. Use only facts from the request, and never compute "
    "totals. If a call is refused, fix what the errors name and call again. If a fact is missing, "
    "say which. End with one sentence for the person who asked."
)


def converse(claude: anthropic.Anthropic, model: str, toolbox: Toolbox, request: str) -> str:
    tools = toolbox.definitions()
    messages: list[MessageParam] = [{"role": "user", "content": request}]
    for _ in range(MAX_TURNS):
        reply = claude.messages.create(
            model=model, max_tokens=4096, system=SYSTEM, tools=tools, messages=messages
        )
        if reply.stop_reason != "tool_use":
            return "".join(block.text for block in reply.content if block.type == "text")
        results = []
        for call in (block for block in reply.content if block.type == "tool_use"):
            results.append(result := toolbox.run(call))
            print(call.name, "was refused" if result["is_error"] else "succeeded", file=sys.stderr)
        messages.append({"role": "assistant", "content": reply.content})
        messages.append({"role": "user", "content": results})
    sys.exit(f"No result after {MAX_TURNS} turns.")


def main() -> None:
    parser = argparse.ArgumentParser(description="Have Claude create an invoice from free text.")
    parser.add_argument("request")
    parser.add_argument("--url", default="http://127.0.0.1:8080", help="the gateway")
    parser.add_argument("--model", default="claude-sonnet-5-6")
    options = parser.parse_args()
    try:
        with Toolbox(options.url, "anthropic", strict=True) as toolbox:
            print(converse(anthropic.Anthropic(), options.model, toolbox, options.request))
    except (GatewayError, anthropic.APIError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
