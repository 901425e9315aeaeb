import io
import json
import zipfile

import pytest

from skillc.core.errors import RefusedError
from skillc.registry.client import ActiveVersion, RegistryClient
from skillc.registry.location import opened
from skillc.registry.releases import bundle as bundles
from skillc.registry.releases import versions
from skillc.registry.releases.bundle import BadBundle, Bundle, digest_of
from support.registries import small_bundle, sql, stock, tamper


def repacked(changes):
    """Another archive with its own true digest."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in (dict(small_bundle().files) | changes).items():
            archive.writestr(name, data)
    return buffer.getvalue(), digest_of(buffer.getvalue())


def test_the_bytes_depend_only_on_the_files():
    one, other = small_bundle(a=b"1", b=b"2"), small_bundle(b=b"2", a=b"1")
    assert one.content == other.content
    assert one.digest == "2bcc29d20a6b6096e2e5b87ceeca75644e2579585a9ebf1a39f6817b74364dae"


def test_unpacking_gives_only_the_two_packages(tmp_path):
    small_bundle(**{"data/rates.csv": b"a\r\n"}).unpack(tmp_path)
    files = {p.relative_to(tmp_path).as_posix(): p for p in tmp_path.rglob("*") if p.is_file()}
    assert sorted(files) == [
        "generated/notes/openapi.json",
        "skills/notes/data/rates.csv",
        "skills/notes/handlers.py",
    ]
    assert files["skills/notes/data/rates.csv"].read_bytes() == b"a\r\n"


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"skills/notes/handlers.py": b"ANSWER = 43\n"}, "code_hash"),
        ({"skills/notes/more.py": b""}, "code_hash"),
        ({"parsed.json": b"{}"}, "code_hash"),
        ({"generated/notes/../../../up.py": b""}, "cannot hold a file named"),
        ({"/absolute.py": b""}, "cannot hold a file named"),
        ({"generated\\notes": b""}, "cannot hold a file named"),
        ({"bundle.json": json.dumps({"format": 2})}, "format 2.*upgrade skillc"),
        ({"bundle.json": b"[]"}, "cannot be read"),
        ({"generated/notes/openapi.json": b"{"}, "cannot be read"),
        ({"generated/notes/large": bytes(2_000_000)}, "at most"),
    ],
)
def test_a_bad_bundle_is_refused_even_with_a_true_digest(changes, words, monkeypatch):
    monkeypatch.setattr(bundles, "MAX_BYTES", 1_000_000)
    assert Bundle.read(*repacked({})).version == 1
    with pytest.raises(BadBundle, match=words):
        Bundle.read(*repacked(changes))


async def test_a_gateway_is_refused_whatever_was_changed_behind_the_triggers(url):
    stock(url, approved=range(1, 7))
    client = RegistryClient(url)
    copy = "(SELECT {0} FROM skillc_bundles WHERE version = 6)"
    content, digest = (f"{column} = {copy.format(column)}" for column in ("content", "digest"))
    for version, (change, words) in enumerate(
        [
            (f"UPDATE skillc_bundles SET {content}", "no longer has its digest"),
            (f"UPDATE skillc_bundles SET {content}, {digest}", "row's code_hash"),
            ("UPDATE skills SET code_hash = 'other'", "row's code_hash"),
            ("UPDATE skills SET schema = '{}'", "row's schema"),
            ("UPDATE skillc_approvals SET digest = 'other'", "not approved"),
        ],
        start=1,
    ):
        assert await client.bundle("notes", version, approved=True)
        tamper(url, f"{change} WHERE version = {version}")
        with pytest.raises(RefusedError, match=words):
            await client.bundle("notes", version, approved=True)
    tamper(url, "UPDATE skills SET active_flag = (version = 5)")
    assert await client.active() == {
        "notes": ActiveVersion(5, small_bundle(5).digest, approved=False)
    }
    assert await client.bundle("notes", 5, approved=False)
    for missing in (("notes", 7), ("notes", 10**30), ("no\0tes", 1)):
        assert await client.bundle(*missing, approved=False) is None
    await client.aclose()


def test_a_contract_that_jsonb_rewrites_still_matches_its_row(url):
    bundle = small_bundle(title=["nul \0 and \\u0000", 1e300, 1e-7, 10**40, 2.0])
    with opened(url) as db:
        versions.store(db, bundle, "releaser")
        assert versions.load(db, "notes", 1).content == bundle.content


def test_a_released_number_keeps_its_content(url):
    first, regenerated = small_bundle(), small_bundle(title="From a later skillc")
    with opened(url) as db:
        assert versions.store(db, first, "releaser") == first.digest
        assert versions.store(db, regenerated, "releaser") == first.digest
        with pytest.raises(RefusedError, match=r"other content; set x-skill\.version to 2"):
            versions.store(db, small_bundle(code="ANSWER = 43\n"), "releaser")
        second = small_bundle(2)
        sql(url, f"INSERT INTO skills VALUES ('notes', 2, '{{}}', '{second.code_hash}', false)")
        with pytest.raises(RefusedError, match="another contract"):
            versions.store(db, second, "releaser")
