"""Derives from a request what is stored under its idempotency key, and encrypts the answer."""

import hashlib
import os
from dataclasses import astuple, is_dataclass
from decimal import Decimal

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from skillc.contract.model import Operation, essence
from skillc.jsonvalue import ABSENT, Json, dumps, loads
from skillc.runtime.caller import Caller
from skillc.wire.messages import Arguments, Reply

_NONCE_BYTES = 12
_ANSWER_DEPTH, _ANSWER_DIGITS = 500, 4300
# A spec may declare these, and they differ between the attempts of one request.
_TRACE_HEADERS = ("traceparent", "tracestate")


class KeyedRequest:
    """`arguments` must be checked. Neither hash leads to the key that encrypts the answer."""

    def __init__(
        self, skill_id: str, caller: Caller, key: Json, operation: Operation, arguments: Arguments
    ) -> None:
        # A key's claims can name a tenant. Those of a token change with each refresh.
        claims = dict(caller.claims) if caller.key_id else {}
        owner = _digest([skill_id, caller.user_id, claims, key])
        headers = {k: v for k, v in arguments.headers.items() if k.lower() not in _TRACE_HEADERS}
        # The bytes of a multipart body differ each time, by its boundary.
        body = arguments.body if arguments.form is ABSENT else arguments.form
        parameters = [arguments.path, arguments.query, headers, arguments.cookies]
        request = _digest([operation.name, parameters, essence(arguments.media_type or ""), body])
        self.key_hash = _derive(owner, b"key").hex()
        self.request_hash = _derive(owner + request, b"request").hex()
        self._cipher = AESGCM(_derive(owner + request, b"answer"))

    def encrypt(self, reply: Reply) -> bytes:
        body = [] if isinstance(reply.body, bytes) else [reply.body]
        head = dumps([reply.status, reply.headers, reply.media_type, *body]).encode()
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, b"%b\n%b" % (head, reply.content), None)

    def decrypt(self, stored: bytes) -> Reply:
        plain = self._cipher.decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], None)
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
