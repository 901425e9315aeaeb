"""API keys. A key has 256 random bits, so a plain SHA-256 of it is safe to store."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from skillc.core.contract.model import RateLimit
from skillc.core.errors import RefusedError, SkillcError
from skillc.core.jsonvalue import Json, dumps, loads
from skillc.core.project import id_error
from skillc.registry import history
from skillc.registry.connection import Registry, timestamp
from skillc.runtime.db.connection import Row

PREFIX = "skc_"

_KEY = re.compile(rf"{PREFIX}([0-9a-f]{{12}})_[0-9a-f]{{64}}")
COLUMNS = "key_id, user_id, scopes, created_at, expires_at, revoked_at, claims, rate_limit"


@dataclass(frozen=True)
class Key:
    key_id: str
    """The key's first part, which is not secret."""
    user_id: str
    scopes: tuple[str, ...]
    created_at: str
    expires_at: str | None
    revoked_at: str | None
    claims: dict[str, Json]
    rate_limit: str | None

    def state(self, now: datetime) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= timestamp(now) else "valid"


def create(
    db: Registry,
    user_id: str,
    scopes: Sequence[str],
    expires: datetime | None = None,
    *,
    claims: Mapping[str, Json] | None = None,
    rate_limit: RateLimit | None = None,
    actor: str | None = None,
) -> str:
    """Returns the new key. Only its hash is stored, so it cannot be shown again."""
    check_name("USER", user_id)
    for scope in scopes:
        skill_id, colon, name = scope.partition(":")
        if id_error(skill_id) or (colon and not name) or not scope.isprintable():
            raise SkillcError(
                f"{scope!r} is not a scope; give a skill's id, <id>:<scope> or skillc:review, "
                "each with its own --scope"
            )
    if expires and expires <= db.now():
        raise SkillcError("--expires must lie in the future")
    key_id = secrets.token_hex(6)
    key = f"{PREFIX}{key_id}_{secrets.token_hex(32)}"
    _change(
        db,
        actor,
        "INSERT INTO skillc_keys "
        "(key_id, key_hash, user_id, scopes, expires_at, claims, rate_limit) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(key_id, _hash(key), user_id, dumps(sorted(set(scopes))), expires and timestamp(expires)),
        *(dumps(dict(claims or {})), rate_limit and str(rate_limit)),
    )
    return key


def check_name(label: str, name: str) -> None:
    if not name.strip() or not name.isprintable() or len(name) > 200:
        raise SkillcError(f"{label} must be a name of 1 to 200 printable characters")


def is_key(token: str) -> bool:
    return _KEY.fullmatch(token) is not None


def find(db: Registry, tokens: Iterable[str]) -> dict[str, Key]:
    """The valid keys among these tokens, by token."""
    by_hash = {_hash(token): token for token in tokens}
    rows = db.rows_among(f"SELECT key_hash, {COLUMNS} FROM skillc_keys", "key_hash", list(by_hash))
    found = {by_hash[row["key_hash"]]: _key(row) for row in rows}
    now = datetime.now(UTC)
    return {token: key for token, key in found.items() if key.state(now) == "valid"}


def list_all(db: Registry) -> list[Key]:
    rows = db.rows(f"SELECT {COLUMNS} FROM skillc_keys ORDER BY created_at, key_id")
    return list(map(_key, rows))


def revoke(
    db: Registry, *, key: str | None = None, user_id: str | None = None, actor: str | None = None
) -> list[Key]:
    """Revokes one key, given whole or by its id, or all of a user's keys. Returns them."""
    whole = _KEY.fullmatch(key or "")
    column, value = ("key_id", whole[1] if whole else key) if key else ("user_id", user_id)
    rows = _change(
        db,
        actor,
        f"UPDATE skillc_keys SET revoked_at = coalesce(revoked_at, ?) WHERE {column} = ? "
        f"RETURNING {COLUMNS}",
        *(timestamp(db.now()), value),
    )
    if not rows:
        # A mistyped key is still nearly a secret, so it is not quoted.
        what = "there is no such key" if key else f"the user {user_id!r} has no key"
        raise RefusedError(f"{what}; `skillc keys list` shows their ids and users")
    return list(map(_key, rows))


def _change(db: Registry, actor: str | None, sql: str, *values: object) -> list[Row]:
    with history.change(db, actor):
        return db.rows(sql, *values)


def _hash(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def _key(row: Row) -> Key:
    """Decodes a row. A damaged key gets no scopes, so that it allows nothing."""
    try:
        scopes, claims = loads(row["scopes"]), loads(row["claims"])
    except (ValueError, TypeError):
        scopes = claims = None
    row["scopes"] = tuple(scopes) if isinstance(scopes, list) else ()
    row["claims"] = claims if isinstance(claims, dict) else {}
    return Key(*(row[name] for name in COLUMNS.split(", ")))
