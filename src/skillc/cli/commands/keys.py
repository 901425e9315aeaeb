from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from skillc.cli.operating import Table, empty_without_registry, moment, registry
from skillc.cli.shared import OPERATORS, Format, FormatOption, print_json
from skillc.errors import SkillcError
from skillc.jsonvalue import Json

if TYPE_CHECKING:
    from skillc.registry.connection import Registry
    from skillc.registry.keys import Key

app = typer.Typer()
_keys = typer.Typer(no_args_is_help=True, help="Create, list and revoke API keys.")
app.add_typer(_keys, name="keys", rich_help_panel=OPERATORS)


@_keys.command(context_settings={"allow_extra_args": True})
def create(
    context: typer.Context,
    user: Annotated[str, typer.Argument(metavar="USER", help="The user_id of its calls.")],
    scopes: Annotated[
        list[str],
        typer.Option(
            "--scope", metavar="S...", help="A skill's id, <id>:<scope> or skillc:review."
        ),
    ],
    expires: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A time, or a span such as 90d.")
    ] = None,
) -> None:
    """Print a new key. Only its hash is stored, so it cannot be shown again."""
    from skillc.registry import keys

    end = moment("--expires", expires, ahead=True) if expires is not None else None
    with registry(create=True) as db:
        print(keys.create(db, user, [*scopes, *context.args], end))


@_keys.command("list")
def list_(output: FormatOption = Format.TEXT) -> None:
    """Show every key's id, user, scopes and state."""
    from skillc.registry import keys

    found: list[Json] = []
    with empty_without_registry(), registry() as db:
        found = _records(db, keys.list_all(db))
    _report(found, output)


@_keys.command()
def revoke(
    key: Annotated[
        str | None, typer.Argument(metavar="[KEY]", help="A key's id, or the key itself.")
    ] = None,
    user: Annotated[str | None, typer.Option(help="Revoke every key of this user.")] = None,
    output: FormatOption = Format.TEXT,
) -> None:
    """End a key. Gateways refuse it within seconds."""
    from skillc.registry import keys

    if bool(key) == bool(user):
        raise SkillcError("give either a key's id, as `skillc keys list` shows it, or --user")
    with registry() as db:
        _report(_records(db, keys.revoke(db, key=key, user_id=user)), output)


def _records(db: "Registry", keys: "list[Key]") -> list[Json]:
    now = db.now()
    return [asdict(key) | {"scopes": list(key.scopes), "state": key.state(now)} for key in keys]


def _report(records: list[Json], output: Format) -> None:
    if output == Format.JSON:
        print_json({"keys": records})
        return
    columns = ("key_id", "user_id", "state", "created_at", "expires_at")
    Table("ID", "USER", "STATE", "CREATED", "EXPIRES", "SCOPES").print(
        (*(each[name] for name in columns), " ".join(each["scopes"])) for each in records
    )
