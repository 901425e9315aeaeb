"""Shared packages and libraries in a bundle, and what `check` says of a release."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest

from skillc.checks.check import CheckOptions, Stages, is_affected
from skillc.checks.release import review
from skillc.checks.release.bundling import build_bundle, outside_imports
from skillc.checks.scan.sources import collect
from skillc.compiler.codegen.generate import generate
from skillc.compiler.spec.load import load_spec
from skillc.core.errors import SkillcError
from skillc.registry.releases import bundle as bundles
from skillc.registry.releases import versions
from skillc.registry.releases.bundle import Bundle, digest_of
from support.gateways import Site, write_skill

HANDLERS = """
    from common import money

    async def run(request, ctx):
        return money.cents(request.body)
"""
PLAIN = "async def run(request, ctx):\n    return 1\n"


@pytest.fixture
def shop(workspace):
    shared = json.dumps(["src/common", "lib/units", "src/unused"])
    workspace.write("pyproject.toml", f"[tool.skillc]\nstrict = false\nshared = {shared}\n")
    workspace.write("src/common/__init__.py", "")
    money = "import idna\nimport units\n\ndef cents(amount):\n    return amount * units.CENTS\n"
    workspace.write("src/common/money.py", money)
    workspace.write("lib/units/__init__.py", "CENTS = 100\n")
    workspace.write("src/unused/other.py", "import httpx\n")
    write_skill(workspace, "shop", HANDLERS)
    write_skill(workspace, "plain", PLAIN)
    return workspace


def bundle_of(workspace, skill):
    return build_bundle(workspace.project, load_spec(workspace.project, skill, validate=False))


def test_a_skill_has_only_the_packages_that_it_imports(shop):
    bundle = bundle_of(shop, "shop")
    assert set(bundle.shared) == {"common/__init__.py", "common/money.py", "units/__init__.py"}
    assert bundle.libraries == {"idna": version("idna")}
    assert outside_imports(shop.project, bundle) == []
    scanned = {
        file.path for file in collect(shop.project, ["shop"], lambda _: (), 10**6) if file.is_code
    }
    assert scanned == {
        "src/skills/shop/handlers.py",
        "src/common/__init__.py",
        "src/common/money.py",
        "lib/units/__init__.py",
    }
    changed = [shop.root / "lib/units/__init__.py"]
    assert is_affected(shop.project, "shop", (), changed)
    assert not is_affected(shop.project, "plain", (), changed)
    plain = bundle_of(shop, "plain")
    shop.write("pyproject.toml", "[tool.skillc]\nstrict = false\n")
    assert bundle_of(shop, "plain").digest == plain.digest


def test_an_edit_changes_the_hash_of_the_skills_that_import_it(shop):
    generate(shop.project)
    shop.write("src/unused/other.py", "")
    assert generate(shop.project).changes == []
    shop.write("lib/units/__init__.py", "CENTS = 1000\n")
    changed = [shop.project.relative(change.path) for change in generate(shop.project).changes]
    assert changed == ["generated/shop/migration.sql"]
    assert bundle_of(shop, "shop").code_hash in shop.read(changed[0])


def test_the_gateway_runs_them_and_reports_other_libraries(shop, monkeypatch):
    site = Site(shop)
    with monkeypatch.context() as patched:
        patched.setattr(bundles.metadata, "version", lambda _: "0.1")
        site.deploy("shop")
    with site.gateway(site.key("shop")) as client:
        assert client.post("/skills/shop/run", json=3).json() == 300
        line = f"it has idna {version('idna')}, and the bundle was released with 0.1"
        assert line in shop.run("status").stdout
    shop.write("lib/units/__init__.py", "CENTS = 10  # noqa\n")
    write_skill(shop, "shop", HANDLERS, version=2)
    site.release("shop")
    with site.database() as db:
        text = review.as_text(review.review(db, "shop", 2), generated=False)
    assert "changed: shared/units/__init__.py" in text and "+CENTS = 10 " in text
    assert f"changed: idna {version('idna')}, from 0.1" in text


def test_a_frozen_bundle_with_shared_packages_opens():
    content = (Path(__file__).parent / "frozen" / "shared_packages.zip").read_bytes()
    bundle = Bundle.read(content, digest_of(content))
    assert bundle.shared["units/__init__.py"] == b"CENTS = 100\n"
    assert list(bundle.libraries) == ["idna"]


@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("src/absent", "is not a folder inside the project"),
        ("..", "is not a folder inside the project"),
        ("src", "must be apart from the handlers"),
        ("lib/json", "would hide another package named json"),
        ("lib/my-code", "must end in the name that code imports"),
    ],
)
def test_a_folder_that_cannot_be_a_shared_package(workspace, folder, message):
    for name in ("src/skills", "lib/json", "lib/my-code"):
        workspace.write(f"{name}/__init__.py", "")
    workspace.write("pyproject.toml", f'[tool.skillc]\nshared = ["{folder}"]\n')
    with pytest.raises(SkillcError, match=message):
        _ = workspace.project


def refused(workspace):
    generate(workspace.project)
    found = Stages(workspace.project, CheckOptions(["shop"])).generated().diagnostics
    return [(one.rule, one.location.path) for one in found if one.fails]


def test_check_reports_an_import_that_the_bundle_lacks(shop):
    shop.write("src/common/money.py", "from skills.plain import handlers\n")
    assert refused(shop) == [("import-outside-bundle", "src/common/money.py")]
    shop.write("pyproject.toml", shop.read("pyproject.toml") + "gateway = false\n")
    assert refused(shop) == []


def test_check_reports_a_version_that_is_released_with_other_content(shop):
    with Site(shop).database() as db:
        versions.store(db, bundle_of(shop, "shop"), "tester")
    assert refused(shop) == []
    shop.write("lib/units/__init__.py", "CENTS = 1\n")
    assert refused(shop) == [("release-refused", "specs/shop/openapi.yaml")]
