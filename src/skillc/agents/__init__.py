"""Skills as tools: MCP, and the exports for models and workflows."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from skillc.agents.toolbox import GatewayError, Toolbox

__all__ = ["GatewayError", "Toolbox"]


def __getattr__(name: str) -> Any:
    """Servers import this package too, and need no HTTP client."""
    if name not in __all__:
        raise AttributeError(name)
    from skillc.agents import toolbox

    return getattr(toolbox, name)
