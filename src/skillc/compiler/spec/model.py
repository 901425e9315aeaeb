"""A loaded spec: its published contract, and where each part of that was written."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from skillc.compiler.spec.files import Origins
from skillc.core.contract.grammar import Site, authored_sites, version_of
from skillc.core.contract.model import Contract
from skillc.core.diagnostics import Diagnostic, Location, Severity
from skillc.core.jsonvalue import Json
from skillc.core.schema.model import Schema


@dataclass(frozen=True, eq=False)
class Spec:
    """Every pointer is a JSON Pointer into `contract.document`."""

    contract: Contract
    files: tuple[Path, ...]
    """Every file that was read, the main document first."""
    parsed: Json
    """The content of each file, by its path from the spec's folder. The main one's name is ""."""
    origins: Origins
    unhashed_files: tuple[Path, ...] = ()
    """Migrations, their folders, and the specs of called skills. No bundle holds these."""
    analyses: Mapping[str, object] = field(default_factory=dict)
    """What a kind of effect found out while loading, by its key in `x-skill`."""

    @property
    def is_30(self) -> bool:
        """Whether schemas follow the rules of OpenAPI 3.0, as those of Swagger 2.0 do too."""
        return version_of(self.parsed[""]) <= "3.0"

    def sites(self, *kinds: str) -> Iterator[Site]:
        """The objects that the author wrote: of these kinds, or all. Not those of upstreams."""
        return (site for site in self._sites if not kinds or site.kind in kinds)

    def schemas(self) -> Iterator[Schema]:
        """The schemas among the sites."""
        return (
            self.contract.schemas.compile(site.node, site.pointer) for site in self.sites("schema")
        )

    def authored(self, pointer: str) -> Json:
        """The value as it stands in its file, or None."""
        return self.origins.of(pointer).value

    def locate(self, pointer: str) -> Location:
        """Where the value was written, or else the nearest one around it."""
        origin = self.origins.of(pointer)
        return Location(origin.source.name, *origin.source.find(origin.steps)[0])

    def diagnostic(
        self, rule: str, message: str, pointer: str, severity: Severity = "error", hint: str = ""
    ) -> Diagnostic:
        found = self.origins.of(pointer).diagnostic(rule, message, hint, severity)
        return replace(found, skill=self.contract.skill_id)

    @cached_property
    def _sites(self) -> list[Site]:
        return authored_sites(self.contract.document)
