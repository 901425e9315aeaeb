"""Derives from a request what is stored under its idempotency key, and encrypts the answer."""

import hashlib
import os
from contextlib import suppress
from dataclasses import astuple, is_dataclass
from decimal import Decimal
from functools import partial
from typing import Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from skillc.audit.store import KeyUse
from skillc.contract.effects import effects_of
from skillc.contract.model import Contract, Operation, essence
from skillc.effects.callers import claim_at
from skillc.jsonvalue import ABSENT, Json, dumps, loads
from skillc.runtime.caller import Caller
from skillc.wire.messages import Arguments, Reply
from skillc.wire.paths import PLACEHOLDER

_NONCE_BYTES = 12
_ANSWER_DEPTH, _ANSWER_DIGITS = 500, 4300
# A spec may declare these, and they differ between the attempts of one request.
_TRACE_HEADERS = ("traceparent", "tracestate")
# These differ between the tokens of one user, and say nothing about what the user may do.
_REFRESH_CLAIMS = frozenset(
    {"exp", "iat", "nbf", "jti", "auth_time", "nonce", "sid", "at_hash", "c_hash", "updated_at"}
    | {"session_id", "session_state", "user_metadata"}  # Supabase and Keycloak
    | {"aio", "rh", "uti", "xms_ftd"}  # Entra ID
    | {"event_id", "origin_jti"}  # Cognito
)
# A refresh can change these too, but they may decide what the user sees.
_PERSONAL_CLAIMS = frozenset(
    {"name", "given_name", "family_name", "nickname", "preferred_username", "upn", "picture"}
    | {"email", "email_verified", "phone", "phone_number", "locale", "zoneinfo"}
    | {"aal", "acr", "role", "user_role"}
)


class KeyedRequest:
    """`arguments` must be checked. No stored hash leads to the key that encrypts the answer.

    The claims that `x-from` names tell one user's tenants apart, and each has its own keys. Of any
    other claim, skillc cannot know whether a refresh changed it. So it never lets a request run
    again, and only withholds an answer that could depend on it.
    """

    def __init__(
        self,
        contract: Contract,
        caller: Caller,
        key: Json,
        operation: Operation,
        arguments: Arguments,
    ) -> None:
        self._contract, self._caller, self._operation = contract, caller, operation
        self._claims = _lasting_claims(caller)
        # An API key's claims never change.
        key_claims = dict(caller.claims) if caller.key_id else {}
        self._owner = _digest([contract.skill_id, caller.user_id, key_claims, key])
        self.key_hash = _derive(self._owner, b"key").hex()

        headers = {k: v for k, v in arguments.headers.items() if k.lower() not in _TRACE_HEADERS}
        # The bytes of a multipart body differ each time, by its boundary.
        body = arguments.body if arguments.form is ABSENT else arguments.form
        media_type, others = (
            essence(arguments.media_type or ""),
            [arguments.query, headers, arguments.cookies],
        )
        # A later version may rename the operation and its path parameters, or move it.
        path = [arguments.path.get(name) for name in PLACEHOLDER.findall(operation.path)]
        self._request = self._owner + _digest([path, others, media_type, body])
        route = operation.method, PLACEHOLDER.sub("{}", operation.path)
        self._identities = [self._hash(operation.name), self._hash(route)]
        # Registries also hold plain hashes, which cover the operation's name and no token's claims.
        self._plain_request = partial(
            _digest, [operation.name, [arguments.path, *others], media_type, body]
        )

    @property
    def description(self) -> str:
        """What is stored to recognise a retry."""
        paths = _filled_claims(self._contract, self._operation)
        claims = {path: self._claim_hash(path) for path in paths}
        tenant = [path for path in paths if self._names_tenant(path)]
        return dumps({"request": self._identities, "claims": claims, "tenant": tenant})

    def has_caller_of(self, first: KeyUse) -> bool:
        """Goes by the claims that the first call's version named, so that a retry always fits."""
        return _is_plain(first) or self._has_claims_of(first, "tenant")

    def repeats(self, first: KeyUse) -> bool:
        if _is_plain(first):
            return first.request_hash == _derive(self._secret(first), b"request").hex()
        return any(one in self._identities for one in loads(first.request_hash)["request"])

    def encrypt(self, reply: Reply) -> bytes:
        body = [] if isinstance(reply.body, bytes) else [reply.body]
        head = dumps([reply.status, reply.headers, reply.media_type, *body]).encode()
        nonce, cipher = os.urandom(_NONCE_BYTES), AESGCM(_derive(self._request, b"answer"))
        bound_to = self._rights() if reply.used_claims else None
        return nonce + cipher.encrypt(nonce, b"%b\n%b" % (head, reply.content), bound_to)

    def answer_of(self, first: KeyUse) -> Reply | None:
        """None if the answer is not for this caller."""
        assert first.answer
        if _is_plain(first):
            if not self._caller.key_id and self._spec_uses_claims():
                return None
        elif not self._has_claims_of(first, "claims"):
            return None
        cipher = AESGCM(_derive(self._secret(first), b"answer"))
        nonce, encrypted = first.answer[:_NONCE_BYTES], first.answer[_NONCE_BYTES:]
        for bound_to in (None, self._rights()):
            with suppress(InvalidTag):
                return _reply(cipher.decrypt(nonce, encrypted, bound_to))
        return None

    def _names_tenant(self, path: str) -> bool:
        """A list holds roles or groups, which a user gains and loses."""
        is_list = isinstance(claim_at(self._claims, path), list)
        return not is_list and path.removeprefix("app_metadata.") not in _PERSONAL_CLAIMS

    def _has_claims_of(self, first: KeyUse, which: Literal["claims", "tenant"]) -> bool:
        stored = loads(first.request_hash)
        return all(self._claim_hash(path) == stored["claims"][path] for path in stored[which])

    def _secret(self, first: KeyUse) -> bytes:
        return self._owner + self._plain_request() if _is_plain(first) else self._request

    def _hash(self, operation: object) -> str:
        return _derive(self._request + _digest(operation), b"request").hex()

    def _claim_hash(self, path: str) -> str:
        return _derive(self._owner + _digest(claim_at(self._claims, path)), b"claim").hex()

    def _rights(self) -> bytes:
        scopes = self._caller.scopes
        return _digest([self._claims, None if scopes is None else sorted(scopes)])

    def _spec_uses_claims(self) -> bool:
        contract, operation = self._contract, self._operation
        kinds = {effect.kind for effect in effects_of(contract, operation)}
        has_row_security = contract.database and contract.database.role and "query" in kinds
        return bool(has_row_security or "skill" in kinds or _filled_claims(contract, operation))


def _is_plain(first: KeyUse) -> bool:
    return not first.request_hash.startswith("{")


def _lasting_claims(caller: Caller) -> dict[str, Json]:
    claims = {name: value for name, value in caller.claims.items() if name not in _REFRESH_CLAIMS}
    if isinstance(methods := claims.get("amr"), list):  # Supabase adds the time of each sign-in.
        claims["amr"] = [one.get("method") if isinstance(one, dict) else one for one in methods]
    for name in ("scope", "scp"):
        if isinstance(claims.get(name), str):
            claims[name] = claims[name].split()
    return {name: _unordered(value) for name, value in claims.items()}


def _filled_claims(contract: Contract, operation: Operation) -> list[str]:
    """The paths of the claims that the operation's queries take with `x-from`."""
    queries = contract.database.queries if contract.database else {}
    used = (queries[one.name] for one in effects_of(contract, operation) if one.kind == "query")
    sources = {str(source) for query in used for source in query.sources.values()}
    return sorted(one.removeprefix("claims.") for one in sources if one != "user_id")


def _unordered(value: Json) -> Json:
    """Issuers list roles and scopes in no fixed order."""
    if isinstance(value, dict):
        return {name: _unordered(member) for name, member in value.items()}
    return sorted(map(_unordered, value), key=_digest) if isinstance(value, list) else value


def _reply(plain: bytes) -> Reply:
    head, _, content = plain.partition(b"\n")
    status, headers, media_type, *body = loads(head, depth=_ANSWER_DEPTH, digits=_ANSWER_DIGITS)
    return Reply(status, body[0] if body else content, headers, media_type, content)


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, None, b"skillc idempotency " + purpose).derive(secret)


def _digest(value: object) -> bytes:
    return hashlib.sha256(dumps(_canonical(value)).encode(errors="surrogatepass")).digest()


def _canonical(value: object) -> Json:
    """JSON that is the same for equal values. Each container is tagged, so that none collide."""
    if isinstance(value, dict):
        return ["object", *([name, _canonical(value[name])] for name in sorted(value))]
    if isinstance(value, list | tuple):
        return ["array", *map(_canonical, value)]
    if isinstance(value, bytes):
        return ["bytes", hashlib.sha256(value).hexdigest()]
    if is_dataclass(value) and not isinstance(value, type):
        return ["file", *map(_canonical, astuple(value))]
    if isinstance(value, float | Decimal) and -(2**53) < value < 2**53 and value == int(value):
        return int(value)
    return ["absent"] if value is ABSENT else value
