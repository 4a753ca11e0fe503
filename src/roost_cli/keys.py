"""`roost keys`: create, list and revoke API keys, straight on the database."""

import json
import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from roost.store.interface import Keys

T = TypeVar("T")

app = typer.Typer(help="Create, list and revoke API keys at ROOST_DATABASE_URL.", no_args_is_help=True)


@app.command()
def create(
    role: Annotated[list[str], typer.Option(help="chat, approve, audit, admin or operator. Repeat it for several.")],
    tenant: Annotated[str | None, typer.Option(help="Whose sessions the key sees. An operator has none.")] = None,
    name: Annotated[str, typer.Option(help="What the key is for.")] = "",
) -> None:
    """Create a key and print it. It cannot be shown again."""
    from roost.cluster.keys import mint

    roles = [part.strip() for given in role for part in given.split(",")]
    secret, row, digest = mint(tenant, roles, name, _now_ms())
    _with_keys(lambda keys: keys.create(row, digest))
    print(f"Created key {row.id}. Keep it now: it cannot be shown again.", file=sys.stderr)
    print(secret)


@app.command("list")
def list_keys(
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's keys.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False,
) -> None:
    """List the keys, without their secrets."""
    from roost.cluster.logs import printable
    from roost.kernel.chain import timestamp

    listed = [
        {
            "id": row.id,
            "tenant": row.tenant,
            "roles": row.roles,
            "created_at": timestamp(row.created_ms),
            "revoked_at": None if row.revoked_ms is None else timestamp(row.revoked_ms),
            "name": row.name,
        }
        for row in _with_keys(lambda keys: keys.all(tenant))
    ]
    if as_json:
        print(json.dumps(listed, indent=2))
    elif not listed:
        print("There are no keys. Make one with `roost keys create`.", file=sys.stderr)
    else:
        table = [["ID", "TENANT", "ROLES", "CREATED", "REVOKED", "NAME"]]
        for key in listed:
            table.append(
                [printable(",".join(cell) if isinstance(cell, tuple) else cell or "-") for cell in key.values()]
            )
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for line in table:
            print("  ".join(map(str.ljust, line, widths)).rstrip())


@app.command()
def revoke(key_id: Annotated[str, typer.Argument(metavar="ID", help="As `roost keys list` shows it.")]) -> None:
    """Revoke a key for good."""
    from roost.errors import Refusal

    async def revoke_once(keys: "Keys") -> bool:
        known = any(row.id == key_id for row in await keys.all())
        if known:
            await keys.revoke(key_id, _now_ms())
        return known

    if not _with_keys(revoke_once):
        # The argument is not repeated, since it may be the key itself.
        raise Refusal(404, "key_not_found", "No key has that id. `roost keys list` shows the ids.")
    print(f"Revoked key {key_id}.")


def _with_keys(act: "Callable[[Keys], Awaitable[T]]") -> T:
    import asyncio

    from roost.cluster.serving import connected_store
    from roost.cluster.settings import Settings

    async def connected() -> T:
        async with connected_store(Settings.load(database_pool_size=1, database_wait_seconds=0)) as store:
            return await act(store.keys)

    return asyncio.run(connected())


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
