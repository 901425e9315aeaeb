"""The server that is fuzzed: a scratch server for the working tree, or a running one."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import httpx

from skillc.checks.fuzz.checks import FindRecord
from skillc.checks.fuzz.results import STAGING_URL, TOKEN_VARIABLE, FuzzOptions
from skillc.checks.fuzz.sandbox import NoSandboxError, checked_fork_server, sandboxed
from skillc.checks.fuzz.seeded import ROWS_PER_TABLE, SeedData, SeedRow, in_turns
from skillc.core.contract.model import Contract
from skillc.core.contract.reader import load_contract
from skillc.core.errors import SkillcError
from skillc.core.jsonvalue import Json
from skillc.core.project import Project
from skillc.devserver.scratch import ScratchServer, caller_headers
from skillc.devserver.working_tree import generated_contract
from skillc.effects.database.runtime.provider import database_of
from skillc.effects.database.runtime.seeding import table_rows
from skillc.runtime.audit.records import Action, CallRecord

_UPSTREAM_FAILURE_RATE = 0.2
_USUAL_SERVE_URL = "http://127.0.0.1:8000"
_TIMEOUT_MARGIN = 10
_MOCKED = "a mock keeps no state"


@dataclass(frozen=True)
class FuzzTarget:
    contract: Contract
    base_url: str
    """The spec's paths are appended to this URL."""
    shown_url: str
    """The base URL for the curl commands in a report."""
    token: str = field(default="", repr=False)
    may_write: bool = True
    stateless_because: str = ""
    needs_credentials: bool = False
    find_record: FindRecord = lambda _: None
    edge_count: Callable[[Action], int] = lambda _: 0
    """How many unusual answers the mock for an action gives in turn."""
    seed_data: SeedData | None = None
    no_sandbox_because: str = ""
    """Why the handlers are not in the sandbox, although that was asked for."""

    @property
    def headers(self) -> dict[str, str]:
        return _authorization(self.token)

    @property
    def skipped_checks(self) -> dict[str, str]:
        """The life-cycle checks that the spec says do not apply, each with its reason."""
        return dict(_fuzz_settings(self.contract).get("skip_checks", {}))

    @property
    def timeout(self) -> float:
        timeouts = (operation.timeout for operation in self.contract.operations.values())
        return max(timeouts, default=0) + _TIMEOUT_MARGIN


def _fuzz_settings(contract: Contract) -> Json:
    return contract.document["x-skill"].get("fuzz", {})


@contextmanager
def working_tree(project: Project, skill: str, options: FuzzOptions) -> Iterator[FuzzTarget]:
    with ExitStack() as stack:
        runner, no_sandbox_because = None, ""
        try:
            if options.sandbox:
                runner = sandboxed(stack.enter_context(checked_fork_server()), project, skill)
        except NoSandboxError as error:
            no_sandbox_because = str(error)
        server = ScratchServer(
            project,
            skill,
            mock=options.mock,
            seed=options.seed,
            failure_rate=_UPSTREAM_FAILURE_RATE,
            settings=_fuzz_settings(generated_contract(project, skill)).get("settings"),
            guarded=False,
            runner=runner,
        )
        stack.callback(server.stop)
        server.start()
        yield FuzzTarget(
            server.contract,
            server.url,
            f"{_USUAL_SERVE_URL}/skills/{skill}",
            stateless_because=_MOCKED * options.mock,
            find_record=partial(_unmasked_record, server),
            edge_count=partial(_edge_count, server),
            seed_data=None if options.mock else _seed_data(server),
            no_sandbox_because=no_sandbox_because,
        )


def _unmasked_record(server: ScratchServer, call_id: str | None) -> CallRecord | None:
    record = server.records.get(call_id or "")
    if record and (exception := server.exceptions.get(record.call_id)):
        return replace(record, error=record.error | {"exception": exception})
    return record


def _edge_count(server: ScratchServer, action: Action) -> int:
    provider = server.resources.providers.get(action.kind)
    return provider.edge_count(action.name) if provider else 0


def _seed_data(server: ScratchServer) -> SeedData | None:
    databases = [
        database_of(one)
        for one in server.all_resources
        if one.contract.database and one.contract.database.seed_sql
    ]
    tables = [
        [SeedRow.of(table, row) for row in rows]
        for database in databases
        for table, rows in table_rows(database.url or "", ROWS_PER_TABLE).items()
    ]

    def restore() -> None:
        for database in databases:
            server.run(database.reseed())

    def caller_of(row: SeedRow) -> dict[str, str]:
        usual = server.caller
        claims = {name: row.claims.get(name, value) for name, value in usual.claims.items()}
        is_usual = row.owner in (None, usual.user_id) and claims == usual.claims
        return {} if is_usual else caller_headers(row.owner or usual.user_id, None, claims)

    return SeedData(in_turns(tables), restore, caller_of) if databases else None


def running_server(
    project: Project | None, skill: str, url: str, options: FuzzOptions
) -> FuzzTarget:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[A-Za-z0-9._~+/=-]*", token):
        raise SkillcError(f"{TOKEN_VARIABLE} holds characters that no key or token has")
    staged = STAGING_URL.search(url)
    base_url = url if staged else f"{url}/skills/{skill}"
    if staged:
        contract = _own_contract(project, skill, int(staged[2]))
    else:
        contract = _served_contract(f"{url}/specs/{skill}.json", token)
    return FuzzTarget(
        contract,
        base_url,
        base_url,
        token=token,
        may_write=options.allow_writes or bool(staged),
        stateless_because="staging keeps no writes" if staged else _MOCKED * options.mock,
        needs_credentials=bool(staged) or _get(f"{url}/specs/{skill}.json", "").status_code == 401,
    )


def _authorization(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"} if token else {}


def _get(url: str, token: str) -> httpx.Response:
    try:
        return httpx.get(url, headers=_authorization(token), timeout=30)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise SkillcError(f"cannot reach {url}: {error or type(error).__name__}") from None


def _served_contract(url: str, token: str) -> Contract:
    answer = _get(url, token)
    if answer.status_code != 200:
        hints = {
            401: f"set {TOKEN_VARIABLE} to a valid key or token",
            403: f"{TOKEN_VARIABLE} lacks the skill's scope",
        }
        hint = hints.get(answer.status_code, "is the skill active, and --url the server's root?")
        raise SkillcError(f"{url} answered {answer.status_code}; {hint}")
    try:
        return load_contract(answer.content)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise SkillcError(f"{url} is not a contract that skillc published") from None


def _own_contract(project: Project | None, skill: str, version: int) -> Contract:
    from skillc.compiler.spec.load import load_spec

    project = project or Project.find()
    contract = load_spec(project, project.select([skill])[0], validate=False).contract
    if contract.version != version:
        raise SkillcError(
            f"--url names version {version} of {skill}, but the spec here is version "
            f"{contract.version}; check out the commit that was released"
        )
    return contract
