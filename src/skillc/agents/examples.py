"""An example call, the same in every export."""

from random import Random

from skillc.agents.tools import Tool
from skillc.effects.samples import NoSample, sample_arguments
from skillc.wire.messages import Arguments


def example_request(tool: Tool) -> Arguments | None:
    try:
        return sample_arguments(tool.contract, tool.operation, Random(tool.name))
    except NoSample:
        return None
