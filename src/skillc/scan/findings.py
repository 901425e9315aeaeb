"""What scanners report, under the rule ids that they share."""

from dataclasses import dataclass, field

from skillc.diagnostics import Diagnostic, Location, Severity
from skillc.scan.sources import Source

SECRET = "secret"
UNSCANNABLE = "unscannable"

HINTS = {
    "sql-from-strings": "declare the query in x-skill.database.queries and call it through ctx.db",
    "dynamic-code": "call or import the code by its name; parse data with json or ast.literal_eval",
    "subprocess": "do the work in Python, or in a service that is declared in x-skill.upstreams",
    "direct-network": "declare the service in x-skill.upstreams and call it through ctx.upstreams",
    "direct-database": "declare the query in x-skill.database.queries and call it through ctx.db",
    "direct-environment": "declare the value in x-skill.settings and read it from ctx.settings",
    SECRET: "remove it and revoke it; an upstream's credential belongs in "
    "SKILL_<ID>__<UPSTREAM>__SECRET",
    UNSCANNABLE: "what cannot be scanned is not known to be clean: mend the file or remove it",
}


class NotRun(Exception):
    """A scanner is missing, crashed, or gave an answer that cannot be trusted."""


@dataclass(frozen=True)
class Finding:
    source: Source
    rule: str
    message: str
    line: int = 1
    column: int = 1
    severity: Severity = "error"
    seen_by: str = ""
    secret: str = field(default="", repr=False)
    """Kept only so that it can be masked wherever else it turns up."""

    def diagnostic(self) -> Diagnostic:
        # Never an excerpt: any line may hold a secret that no scanner knows as one.
        return Diagnostic(
            self.rule,
            f"{self.message} ({self.seen_by})" if self.seen_by else self.message,
            Location(self.source.path, max(self.line, 1), max(self.column, 1)),
            self.severity,
            HINTS.get(self.rule, ""),
            self.source.skill,
        )
