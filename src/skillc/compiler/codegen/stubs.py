"""Adds stubs to a handlers module. It only ever appends lines."""

import ast
import importlib.util
import io
import re
import sys
import tokenize
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from skillc.core.diagnostics import Diagnostic, DiagnosticError, Location

RENAMED = "handler-renamed"

_STUB_MODULE = "operations"


@dataclass(frozen=True)
class HandlersModule:
    source: bytes
    tree: ast.Module
    path: str
    skill_id: str

    @classmethod
    def parse(cls, source: bytes, path: str, skill_id: str) -> "HandlersModule":
        try:
            with warnings.catch_warnings(action="ignore"):  # Warnings vary by Python version.
                return cls(source, ast.parse(source), path, skill_id)
        except (SyntaxError, ValueError, RecursionError) as error:
            line, column = getattr(error, "lineno", None) or 1, getattr(error, "offset", None) or 1
            found = Diagnostic(
                "handler-syntax",
                f"the handlers are not valid Python: {getattr(error, 'msg', error)}",
                Location(path, line, max(column, 1)),
                hint="fix the file, and save it as UTF-8; nothing was changed",
                skill=skill_id,
            )
            raise DiagnosticError([found]) from None

    def missing(self, operations: Collection[str]) -> list[str]:
        """The operations without a handler. Empty after `import *`, which may import any."""
        bound = self.defined()
        return [] if "*" in bound else [name for name in operations if name not in bound]

    def defined(self) -> set[str]:
        """The names that the module defines or imports at its top level."""
        return set(_bound_names(self.tree))

    def stub_module_name(self) -> str:
        """The name under which generated.<id>.operations is imported, or else a free name."""
        if imported := self._imported_as():
            return imported
        name, bound = _STUB_MODULE, self.defined()
        while name in bound:
            name += "_"
        return name

    def addition(self, stubs: str) -> bytes:
        """What to append to the module, in its own encoding and line ends."""
        encoding, _ = tokenize.detect_encoding(io.BytesIO(self.source).readline)
        text = importlib.util.decode_source(self.source)
        line_ends = text[len(text.rstrip()) :].count("\n")
        gap = "\n" * (3 - line_ends) if text.strip() else ""
        if not self._imported_as():
            stubs = f"{self._import_statement()}\n\n\n{stubs}"
        added = (gap + stubs).replace("\n", "\r\n" if b"\r\n" in self.source else "\n")
        # A backslash escape is fine in a docstring but not in a name, so the result is parsed.
        content = added.encode(encoding.removesuffix("-sig"), errors="backslashreplace")
        self.parse(self.source + content, self.path, self.skill_id)
        return content

    def findings(
        self, operations: Collection[str], renamed: Mapping[str, str]
    ) -> Iterator[Diagnostic]:
        """`renamed` has the old name of each handler that must be renamed, by its new name."""
        new_names = {old: new for new, old in renamed.items()}
        used = {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}
        for node in self.tree.body:
            if old_names := new_names.keys() & _bound_names(ast.Module([node], [])):
                for old in sorted(old_names):
                    message = f"rename the handler {old} to {new_names[old]}"
                    hint = "its operation was renamed, and so were its request and reply types"
                    yield self._at(node, RENAMED, message, hint)
            elif isinstance(node, ast.FunctionDef) and node.name in operations:
                message = f"the handler {node.name} is not a coroutine"
                yield self._at(node, "handler-not-async", message, "write it as `async def`")
            elif _is_handler(node, used) and (name := getattr(node, "name", "")) not in operations:
                message = f"the handler {name} has no operation in the spec and is never called"
                hint = "delete it, or rename it if its operation was renamed"
                yield self._at(node, "handler-without-operation", message, hint)
            elif hiding := sorted(set(_foreign_imports(node)).intersection(operations)):
                message = f"this import takes the name of the handler {hiding[0]}"
                hint = "import it under another name, and generate again to get the stub"
                yield self._at(node, "handler-name-taken", message, hint)
            elif isinstance(node, ast.ImportFrom) and node.names[0].name == "*":
                message = "no stubs are added, since `import *` may bring any handler"
                yield self._at(node, "handler-star-import", message, "import each by its name")

    def _at(self, node: ast.stmt, rule: str, message: str, hint: str) -> Diagnostic:
        place = Location(self.path, node.lineno, node.col_offset + 1)
        return Diagnostic(rule, message, place, "warning", hint, self.skill_id)

    def _imported_as(self) -> str | None:
        for node in self.tree.body:
            if isinstance(node, ast.ImportFrom) and node.module == f"generated.{self.skill_id}":
                for alias in node.names:
                    if alias.name == _STUB_MODULE:
                        return alias.asname or alias.name
        return None

    def _import_statement(self) -> str:
        name = self.stub_module_name()
        statement = f"from generated.{self.skill_id} import {_STUB_MODULE}"
        statement += "" if name == _STUB_MODULE else f" as {name}"
        code = self.tree.body[ast.get_docstring(self.tree) is not None :]
        is_at_top = all(isinstance(node, ast.Import | ast.ImportFrom) for node in code)
        return statement if is_at_top else f"{statement}  # noqa: E402"


def _is_handler(node: ast.stmt, used: Collection[str]) -> bool:
    if not isinstance(node, ast.AsyncFunctionDef) or node.name.startswith("_"):
        return False
    arguments = [*node.args.posonlyargs, *node.args.args]
    if len(arguments) != 2:
        return False
    annotation = arguments[0].annotation
    wanted = re.sub(r"[\W_]", "", ast.unparse(annotation)).lower() if annotation else ""
    if wanted.endswith("request"):
        # The names must match, or this is a helper that takes another handler's request.
        return wanted.endswith(node.name.replace("_", "") + "request")
    return arguments[0].arg.lstrip("_") in ("request", "req", "") and node.name not in used


def _foreign_imports(node: ast.stmt) -> Iterator[str]:
    """Names that cannot be handlers: modules, and whatever the standard library offers."""
    is_standard = (
        isinstance(node, ast.ImportFrom)
        and not node.level
        and (node.module or "").partition(".")[0] in sys.stdlib_module_names
    )
    if is_standard or isinstance(node, ast.Import):
        yield from _bound_names(node)


def _bound_names(node: ast.AST) -> Iterator[str]:
    for child in ast.iter_child_nodes(node):
        match child:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield child.name
            case ast.alias():
                yield child.asname or child.name.partition(".")[0]
            case ast.Name(ctx=ast.Store()):
                yield child.id
            case ast.Lambda() | ast.comprehension():
                pass
            case _:
                yield from _bound_names(child)
