"""Builds valid requests that are about the rows and the answers that a state holds."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from random import Random
from typing import NamedTuple

from skillc.checks.fuzz.seeded import Filler, SeedRow, is_key, slot_name
from skillc.checks.fuzz.simulation.database import Column, Row
from skillc.checks.fuzz.simulation.history import (
    Decline,
    Exchange,
    Request,
    State,
    idempotency_keys,
    scalars,
)
from skillc.checks.fuzz.simulation.ownership import Ownership
from skillc.checks.fuzz.simulation.pages import Paging
from skillc.checks.fuzz.simulation.tables import Tables
from skillc.core.contract.effects import effects_of
from skillc.core.contract.model import Contract, Operation
from skillc.core.contract.reader import follow
from skillc.core.jsonvalue import Json, descendants, lookup, split_pointer
from skillc.core.samples import NoSampleError, sample_arguments, sample_reply
from skillc.core.samples.values import Position, Sampler
from skillc.core.schema.model import JsonPath, Schema
from skillc.core.schema.sets import conjuncts
from skillc.core.wire.client import encode_request
from skillc.core.wire.media import find_media
from skillc.core.wire.messages import Arguments
from skillc.core.wire.problems import Problem
from skillc.core.wire.validation import check_arguments
from skillc.runtime.caller import Caller

_FIRST_MOMENT = 1_780_000_000
"""In May 2026. The seed adds up to a month."""
_WITHOUT_EXAMPLES = 2
"""From this attempt on, the sampler makes values up."""
_NOT_A_DECLINE = ("401", "403", "408", "409", "429")


class Candidate(NamedTuple):
    value: Json
    row: Row | None = None


def body_fields(operation: Operation, arguments: Arguments) -> dict[str, list[Schema]]:
    media = find_media(operation.body_content, arguments.media_type or "")
    return conjuncts(media.schema).properties if media else {}


def value_at(arguments: Arguments, slot: JsonPath) -> Json:
    return lookup(getattr(arguments, str(slot[0])), slot[1:])


class Requests:
    def __init__(self, contract: Contract, tables: Tables, ownership: Ownership, seed: int) -> None:
        self._contract, self._tables, self._ownership, self._seed = (
            contract,
            tables,
            ownership,
            seed,
        )
        self.users: Sequence[Caller] = ()
        self._start = _FIRST_MOMENT + Random(seed).randrange(30 * 86400)
        self._columns: dict[tuple[Operation, JsonPath], dict[Column, None]] = defaultdict(dict)
        self._creators: dict[str, Operation] = {}

    def learn(self, state: State) -> None:
        """Notes which column each value of the request was looked up in, whatever its name."""
        request = state.last.request
        for slot in self._filler(request.operation, request.arguments).slots:
            value = value_at(request.arguments, slot)
            for kind, column in self._uses_of(value, state.last):
                if kind in ("compared", "matched") or column in self._tables.references:
                    self._columns[request.operation, slot][self._tables.root(column)] = None
        for table, rows in state.data.tables.items():
            if state.last.succeeded and len(rows) > len(state.before.data.tables[table]):
                self._creators.setdefault(table, request.operation)

    def user(self, label: str) -> Caller:
        rng = Random(self._seed_for(label))
        return self.users[0] if rng.random() < 0.8 else rng.choice(self.users)

    def missing_creator(self, state: State, operation: Operation, user: Caller) -> Operation | None:
        """An operation that adds a row which this one looks up and the user does not have."""
        foreign = self._ownership.foreign_rows(state.data, user)
        for (owner, slot), columns in self._columns.items():
            tables = [column.table for column in columns] if owner is operation else []
            if is_key(slot) and all(foreign.issuperset(state.data.tables[t]) for t in tables):
                for creator in map(self._creators.get, tables):
                    if creator not in (None, operation):
                        return creator
        return None

    def build(
        self,
        state: State,
        operation: Operation,
        label: str,
        user: Caller,
        like: Request | None = None,
    ) -> Request | None:
        """The same label gives the same request, as far as the state allows.

        With `like`, it is about the same rows as that request where it can be.
        """
        seed = self._seed_for(label)
        rng = Random(seed)
        try:
            arguments = self._sampled(operation, rng)
        except NoSampleError:
            return None
        about = self._subjects(state, like) if like else self._recent(state, rng)
        arguments = self._filled(state, operation, arguments, user, about, seed)
        now = self._start + 10 * len(state.history)
        request = Request(operation, user, arguments, seed, now, self._decline(operation, rng))
        request = self._with_new_keys(request)
        try:
            check_arguments(self._contract, operation, request.arguments)
            encode_request(operation, request.arguments)
        except Problem:
            return None
        return request

    def twin(self, request: Request, label: str) -> Request:
        """A second request with the same values at the same moment, under a new idempotency key."""
        return self._with_new_keys(replace(request, seed=self._seed_for(request.seed + label)))

    def put(self, request: Request, slot: JsonPath, value: Json) -> Request | None:
        filler = self._filler(request.operation, request.arguments)
        arguments = filler.put(request.arguments, slot, iter([value]))
        return replace(request, arguments=arguments) if arguments else None

    def with_foreign_keys(self, state: State, request: Request) -> Iterator[Request]:
        """The request with one of its keys at a time replaced by that of another user's row."""
        foreign = self._ownership.foreign_rows(state.data, request.user)
        for slot in self._filler(request.operation, request.arguments).slots:
            if is_key(slot) or self._columns.get((request.operation, slot)):
                found = [
                    c for c in self._candidates(state, request.operation, slot) if c.row in foreign
                ]
                for candidate in _shuffled(found, request.seed)[:2]:
                    yield from filter(None, [self.put(request, slot, candidate.value)])

    def made_up(self, schemas: Sequence[Schema], name: str, rng: Random) -> Json:
        return Sampler("request", rng).value(schemas, Position((name,)), _WITHOUT_EXAMPLES)

    def _seed_for(self, label: str) -> str:
        return sha256(f"{self._seed} {label}".encode()).hexdigest()[:8]

    def _filler(self, operation: Operation, arguments: Arguments) -> Filler:
        return Filler(self._contract, operation, arguments)

    def _uses_of(self, value: Json, exchange: Exchange) -> Iterator[tuple[str, Column]]:
        for step in exchange.steps if type(value) in (str, int) else ():
            for param, given in step.arguments.items() if isinstance(step.arguments, dict) else ():
                if str(given).strip("%").lower() == str(value).lower():
                    uses = self._tables.uses.get((step.point.name, param), ())
                    yield from (use for use in uses if use[1].table in self._tables.all)

    def _sampled(self, operation: Operation, rng: Random) -> Arguments:
        """The spec's example or a sample, with some values made up and some left out."""
        arguments = sample_arguments(self._contract, operation, rng, optional=True)
        for parameter in operation.parameters:
            is_cursor = parameter in Paging.of(operation).cursors
            is_needed = parameter.required or idempotency_keys(Arguments({parameter.name: True}))
            if not is_needed and (is_cursor or rng.random() < 0.5):
                arguments.at(parameter.location).pop(parameter.name, None)
        if not isinstance(arguments.body, dict):
            return arguments
        share = rng.choice((0, 0.5, 1, 1))
        for name, schemas in body_fields(operation, arguments).items():
            body, chance = dict(arguments.body), rng.random()
            options = [body | {name: empty} for empty in (False, 0, "") if chance < 0.05]
            if chance > 0.7 and len(body) > 1:
                options.append({key: value for key, value in body.items() if key != name})
            if rng.random() < share:
                with suppress(NoSampleError):
                    options.append(body | {name: self.made_up(schemas, name, rng)})
            for option in options:
                with suppress(Problem):
                    check_arguments(self._contract, operation, replace(arguments, body=option))
                    arguments.body = option
                    break
        return arguments

    def _filled(
        self,
        state: State,
        operation: Operation,
        arguments: Arguments,
        user: Caller,
        about: Collection[Json],
        seed: str,
    ) -> Arguments:
        filler, rng = self._filler(operation, arguments), Random(seed)
        foreign = self._ownership.foreign_rows(state.data, user)
        chosen: list[Row] = []
        used: list[Json] = []
        # The last part of a path names the row, and the earlier ones name its parents.
        in_path = [slot for slot in filler.slots if slot[0] == "path"]
        in_path.sort(key=lambda slot: -operation.path.find(f"{{{slot[1]}}}"))
        for slot in dict.fromkeys([*in_path, *filler.slots]):
            chance, current = rng.random(), value_at(arguments, slot)
            is_looked_up = bool(self._columns.get((operation, slot)))
            found = _shuffled(self._candidates(state, operation, slot), f"{seed} {slot}")
            if (is_key(slot) or is_looked_up) and chance < (0.95 if slot[0] == "path" else 0.75):
                related = [value for row in chosen for value in row.values.values()]
                is_second = slot[0] != "path" and is_key(slot)
                found.sort(
                    key=lambda c: (
                        c.row in foreign,
                        is_second and c.value in used,
                        c.value not in related,
                        c.value not in about,
                    )
                )
            elif type(current) in (int, float) and slot[0] == "body" and chance > 0.6:
                # Checks go wrong at an amount that equals a balance, or just passes it.
                numbers = [
                    v for row in chosen for k, v in row.values.items() if not is_key(("", k))
                ]
                found = [
                    Candidate(n + (chance > 0.9)) for n in numbers if type(n) in (int, float) and n
                ]
                rng.shuffle(found)
            else:
                continue
            for candidate in found[:10]:
                if filled := filler.put(arguments, slot, iter([candidate.value])):
                    arguments = filled
                    used.append(candidate.value)
                    chosen += filter(None, [candidate.row])
                    break
        return arguments

    def _candidates(self, state: State, operation: Operation, slot: JsonPath) -> list[Candidate]:
        name = slot_name(slot)
        found = [
            Candidate(row.values[column.name], row)
            for column in self._columns.get((operation, slot), ())
            for row in state.data.tables[column.table]
            if row.values.get(column.name) is not None
        ]
        if found or not is_key(slot):
            return found
        for row in state.data.rows:
            named = SeedRow.of(row.table, row.values).named(name)
            found += (Candidate(value, row) for value in named)
        for exchange in (one for past in state.history for one in past.exchanges if one.succeeded):
            linked = list(self._linked(exchange, operation, str(slot[-1])))
            found += map(Candidate, linked or _named_in_answer(exchange, name))
        return found

    def _linked(self, exchange: Exchange, target: Operation, name: str) -> Iterator[Json]:
        document = self._contract.document
        response = exchange.operation.response_for(exchange.status)
        links = (
            lookup(document, split_pointer(response.pointer)).get("links", {}) if response else {}
        )
        for link in (follow(document, link, "")[0] for link in links.values()):
            names = (target.operation_id, f"#{target.pointer}")
            if link.get("operationId", link.get("operationRef")) in names:
                for parameter, expression in link.get("parameters", {}).items():
                    source, _, at = str(expression).partition("#")
                    if parameter.rpartition(".")[2] == name and source == "$response.body":
                        with suppress(LookupError, TypeError, ValueError):
                            yield lookup(exchange.body, split_pointer(f"#{at}"))

    def _recent(self, state: State, rng: Random) -> list[Json]:
        """Often the next call is about what the last write was about."""
        writes = [past for past in state.history if past.changes]
        if not writes or rng.random() < 0.3:
            return []
        return [value for row in writes[-1].changes for value in self._tables.key_of(row).values()]

    def _subjects(self, state: State, request: Request) -> list[Json]:
        """The request's values, and the keys of the rows that its own rows refer to."""
        found: list[Json] = list(request.values)
        for child in self._tables.references:
            for row in state.data.tables[child.table]:
                if request.values.issuperset(scalars(self._tables.key_of(row))):
                    found.append(row.values.get(child.name))
        return found

    def _with_new_keys(self, request: Request) -> Request:
        operation, rng = request.operation, Random(request.seed)
        schemas = {("body", k): v for k, v in body_fields(operation, request.arguments).items()}
        for parameter in operation.parameters:
            if parameter.location != "path":
                schemas[parameter.location, parameter.name] = [parameter.schema]
        keys = idempotency_keys(request.arguments)
        for slot in (slot for slot in schemas if slot[1] in keys):
            # `request_id` may also name a row.
            if "idempoten" in slot[1].lower() or slot[0] == "headers":
                with suppress(NoSampleError):
                    new = self.put(request, slot, f"key-{request.seed}")
                    new = new or self.put(request, slot, self.made_up(schemas[slot], "key", rng))
                    request = new or request
        return request

    def _decline(self, operation: Operation, rng: Random) -> Decline | None:
        declines = []
        for effect in effects_of(self._contract, operation) if rng.random() < 0.3 else ():
            if effect.kind == "upstream":
                upstream, _, name = effect.name.partition(".")
                api = self._contract.upstreams[upstream]
                for response in api.operations[name].responses:
                    if response.status.startswith("4") and response.status not in _NOT_A_DECLINE:
                        with suppress(NoSampleError):
                            reply = sample_reply(api, api.operations[name], rng, response)
                            declines.append(Decline(effect.name, reply))
        return rng.choice(declines) if declines else None


def _shuffled(candidates: list[Candidate], seed: str) -> list[Candidate]:
    """Two candidates keep their order when shrinking removes a call, and with it a third."""
    return sorted(candidates, key=lambda one: sha256(f"{seed} {one.value!a}".encode()).digest())


def _named_in_answer(exchange: Exchange, name: str) -> Iterator[Json]:
    words = [part for part in exchange.operation.path.split("/") if part and "{" not in part]
    for node in descendants(exchange.body):
        if isinstance(node, dict):
            yield from SeedRow.of(words[-1] if words else "", node).named(name)
