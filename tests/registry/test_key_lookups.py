import asyncio

from skillc.registry import keys
from skillc.registry.client import RegistryClient
from skillc.registry.location import opened


async def test_each_of_many_lookups_at_once_gets_its_own_answer(url):
    with opened(url) as db:
        ana, ben = (keys.create(db, user, ["notes"]) for user in ("ana", "ben"))
    unknown = [f"{ana[:-8]}{number:08x}" for number in range(1200)]
    client = RegistryClient(url, seconds=60)
    found = await asyncio.gather(*map(client.key, [ana, *unknown, "not a key\0", ben]))
    assert [key and key.user_id for key in found] == ["ana", *[None] * 1201, "ben"]

    with opened(url) as db:
        keys.revoke(db, key=ana)
    assert await client.key(ana) is None
    await client.aclose()
