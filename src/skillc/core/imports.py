"""Finds what Python sources import, without running them."""

import ast
from collections.abc import Iterator, Mapping
from contextlib import suppress


def imported_packages(files: Mapping[str, bytes]) -> set[str]:
    """The top-level names in the absolute imports of those files that are valid Python."""
    found: set[str] = set()
    for name, source in files.items():
        if name.endswith(".py"):
            with suppress(SyntaxError, ValueError, RecursionError):
                found.update(
                    module.partition(".")[0] for _, module in imports_in(ast.parse(source))
                )
    return found - {""}


def imports_in(tree: ast.Module) -> Iterator[tuple[ast.stmt | ast.expr, str]]:
    """Each import that can run, with the dotted name that it asks for."""
    pending: list[ast.AST] = [tree]
    for node in pending:
        match node:
            case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
                pending += node.orelse
                continue
            case ast.Import():
                yield from ((node, alias.name) for alias in node.names)
            case ast.ImportFrom():
                start = "." * node.level + (f"{node.module}." if node.module else "")
                yield from ((node, start + alias.name) for alias in node.names)
            case ast.Call(
                func=ast.Name(id="__import__" | "import_module")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(module)), *_],
            ):
                yield node, module
        pending += ast.iter_child_nodes(node)
