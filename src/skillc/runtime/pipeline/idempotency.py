"""Derives from a request what is stored under its idempotency key, and encrypts the answer."""

import hashlib
import os
from contextlib import suppress
from dataclasses import astuple, is_dataclass
from decimal import Decimal
from functools import partial

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from skillc.core.contract.model import Contract, Operation, essence
from skillc.core.jsonvalue import ABSENT, Json, dumps, loads
from skillc.core.wire.messages import Arguments, Reply
from skillc.core.wire.paths import PLACEHOLDER
from skillc.runtime.audit.store import KeyUse
from skillc.runtime.caller import Caller
from skillc.runtime.effects.callers import claim_at
from skillc.runtime.pipeline.claims import CallClaims

_NONCE_BYTES = 12
_ANSWER_DEPTH, _ANSWER_DIGITS = 500, 4300
# A spec may declare these, and they differ between the attempts of one request.
_TRACE_HEADERS = ("traceparent", "tracestate")


class KeyedRequest:
    """A validated request with an idempotency key.

    The key that encrypts its answer cannot be derived from any stored hash. Each of a user's
    tenants has its own idempotency keys. Other claims may change when a token is refreshed, so a
    change in them never makes a request run again. It only withholds an answer that could depend
    on them.
    """

    def __init__(
        self,
        contract: Contract,
        caller: Caller,
        key: Json,
        operation: Operation,
        arguments: Arguments,
    ) -> None:
        self._caller, self._claims = caller, CallClaims(contract, operation, caller.claims)
        # An API key's claims never change.
        key_claims = dict(caller.claims) if caller.key_id else {}
        self._owner = _digest([contract.skill_id, caller.user_id, key_claims, key])
        self.key_hash = _derive(self._owner, b"key").hex()

        headers = {k: v for k, v in arguments.headers.items() if k.lower() not in _TRACE_HEADERS}
        # The bytes of a multipart body differ each time, by its boundary.
        body = arguments.body if arguments.form is ABSENT else arguments.form
        media_type = essence(arguments.media_type or "")
        others = [arguments.query, headers, arguments.cookies]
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
        claims = {path: self._claim_hash(path) for path in self._claims.deciding}
        return dumps({"request": self._identities, "claims": claims, "tenant": self._claims.tenant})

    def has_caller_of(self, first: KeyUse) -> bool:
        """Whether the first call had this tenant, judged by the claims that it stored."""
        if _is_plain(first):
            return True
        stored = loads(first.request_hash)
        # A token that has merely lost a claim is not another tenant's.
        known = [path for path in stored["tenant"] if not self._claims.can_lack(path)]
        return all(self._claim_hash(path) == stored["claims"][path] for path in known)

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
        """Decrypts the first call's answer. Returns None if this caller may not see it."""
        assert first.answer
        if _is_plain(first):
            is_own = bool(self._caller.key_id) or not self._claims.may_decide
        else:
            stored = loads(first.request_hash)["claims"]
            is_own = all(self._claim_hash(path) == value for path, value in stored.items())
        if not is_own:
            return None
        cipher = AESGCM(_derive(self._secret(first), b"answer"))
        nonce, encrypted = first.answer[:_NONCE_BYTES], first.answer[_NONCE_BYTES:]
        for bound_to in (None, self._rights()):
            with suppress(InvalidTag):
                return _reply(cipher.decrypt(nonce, encrypted, bound_to))
        return None

    def _secret(self, first: KeyUse) -> bytes:
        return self._owner + self._plain_request() if _is_plain(first) else self._request

    def _hash(self, operation: object) -> str:
        return _derive(self._request + _digest(operation), b"request").hex()

    def _claim_hash(self, path: str) -> str:
        return _derive(self._owner + _digest(claim_at(self._claims.lasting, path)), b"claim").hex()

    def _rights(self) -> bytes:
        scopes = self._caller.scopes
        return _digest([self._claims.lasting, None if scopes is None else sorted(scopes)])


def _is_plain(first: KeyUse) -> bool:
    return not first.request_hash.startswith("{")


def _reply(plain: bytes) -> Reply:
    head, _, content = plain.partition(b"\n")
    status, headers, media_type, *body = loads(head, depth=_ANSWER_DEPTH, digits=_ANSWER_DIGITS)
    return Reply(status, body[0] if body else content, headers, media_type, content)


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, None, b"skillc idempotency " + purpose).derive(secret)


def _digest(value: object) -> bytes:
    return hashlib.sha256(dumps(_canonical(value)).encode(errors="surrogatepass")).digest()


def _canonical(value: object) -> Json:
    """Returns JSON that is the same for equal values, and differs for all others."""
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
