"""A released version's sources and generated code, as a reproducible archive.

Format 1 is a ZIP archive without compression, times or permissions, sorted by name:

    bundle.json         format, skill_id, version, code_hash, the project's check settings,
                        and the versions of the libraries that the code imports, if any
    parsed.json         the spec's sources as code_hash sees them
    sources/...         the spec's files, by their path in the project
    templates/...       template overrides
    skills/<id>/...     the handler package
    shared/<name>/...   the shared packages that it imports, if any
    generated/<id>/...  the generated package, with the contract
"""

import hashlib
import io
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path

from skillc.core.contract.model import Contract
from skillc.core.contract.reader import load_contract
from skillc.core.errors import RefusedError
from skillc.core.formats.code_hash import hash_sources
from skillc.core.jsonvalue import Json, dumps, loads

FORMAT = 1
MAX_BYTES = 64 * 1024 * 1024
MAX_FILES = 10_000

_MANIFEST = "bundle.json"
_PARSED = "parsed.json"


class BadBundle(RefusedError):
    """The stored bundle differs from the released one, or this skillc cannot run it."""


@dataclass(frozen=True, eq=False)
class Bundle:
    skill_id: str
    version: int
    code_hash: str
    digest: str
    """The SHA-256 of `content`. An approval applies to one digest."""
    content: bytes
    files: Mapping[str, bytes]

    @classmethod
    def build(
        cls,
        contract: Contract,
        *,
        parsed: Json,
        settings: Mapping[str, Json],
        sources: Mapping[str, bytes],
        templates: Mapping[str, bytes],
        handlers: Mapping[str, bytes],
        generated: Mapping[str, bytes],
        shared: Mapping[str, bytes] | None = None,
        libraries: Mapping[str, str] | None = None,
    ) -> "Bundle":
        manifest = {
            "format": FORMAT,
            "skill_id": contract.skill_id,
            "version": contract.version,
            "code_hash": hash_sources(parsed, templates, handlers, shared),
            "settings": settings,
        }
        if libraries:
            manifest["libraries"] = dict(sorted(libraries.items()))
        folders = {
            "shared": shared or {},
            "sources": sources,
            "templates": templates,
            f"skills/{contract.skill_id}": handlers,
            f"generated/{contract.skill_id}": generated,
        }
        files = {_MANIFEST: dumps(manifest).encode(), _PARSED: dumps(parsed).encode()}
        for folder, inside in folders.items():
            files |= {f"{folder}/{name}": data for name, data in inside.items()}
        content = _archive(files)
        return cls.read(content, digest_of(content))

    @classmethod
    def read(cls, content: bytes, digest: str) -> "Bundle":
        """Checks the digest, the format, every file's name and the code_hash."""
        if digest_of(content) != digest:
            raise BadBundle("the bundle was changed: it no longer has its digest")
        try:
            files = _files(content)
            manifest = loads(files[_MANIFEST])
            if manifest["format"] != FORMAT:
                raise BadBundle(
                    f"the bundle has format {manifest['format']}, "
                    f"and this skillc knows formats up to {FORMAT}: upgrade skillc"
                )
            named = manifest["skill_id"], manifest["version"], manifest["code_hash"]
            bundle = cls(*named, digest, content, files)
            found = hash_sources(
                bundle.parsed, bundle.below("templates"), bundle.handlers, bundle.shared
            )
            if (bundle.contract.skill_id, bundle.contract.version, found) != named:
                raise BadBundle("the bundle's sources do not have its code_hash")
        except (zipfile.BadZipFile, LookupError, TypeError, ValueError, RuntimeError) as error:
            raise BadBundle(f"the bundle cannot be read ({type(error).__name__})") from None
        return bundle

    @cached_property
    def contract(self) -> Contract:
        return load_contract(self.generated["openapi.json"])

    @property
    def parsed(self) -> Json:
        return read_document(self.files[_PARSED])

    @property
    def settings(self) -> Mapping[str, Json]:
        """The tables of `[tool.skillc]` that could have relaxed lint or scan at release."""
        return dict(loads(self.files[_MANIFEST])["settings"])

    @property
    def handlers(self) -> dict[str, bytes]:
        return self.below(f"skills/{self.skill_id}")

    @property
    def shared(self) -> dict[str, bytes]:
        return self.below("shared")

    @property
    def libraries(self) -> Mapping[str, str]:
        """The version of each imported distribution on the machine that released the bundle."""
        return dict(loads(self.files[_MANIFEST]).get("libraries", {}))

    def other_libraries(self) -> dict[str, tuple[str, str | None]]:
        """The libraries that differ here: the bundle's version, and the installed one."""
        found = {name: (wanted, _installed(name)) for name, wanted in self.libraries.items()}
        return {name: pair for name, pair in found.items() if pair[0] != pair[1]}

    @property
    def generated(self) -> dict[str, bytes]:
        return self.below(f"generated/{self.skill_id}")

    def below(self, folder: str) -> dict[str, bytes]:
        prefix = f"{folder}/"
        return {k.removeprefix(prefix): v for k, v in self.files.items() if k.startswith(prefix)}

    def unpack(self, folder: Path) -> None:
        """Writes the Python packages, read-only, into an empty or new folder."""
        packages = (f"skills/{self.skill_id}/", f"generated/{self.skill_id}/", "shared/")
        for name, data in self.files.items():
            if name.startswith(packages):
                path = folder / name.removeprefix("shared/")
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    file.write(data)
                path.chmod(0o444)


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_document(text: str | bytes) -> Json:
    """Parses stored JSON. The limits are generous because JSONB expands exponents into digits."""
    return loads(text, depth=500, digits=4000)


def _installed(library: str) -> str | None:
    try:
        return metadata.version(library)
    except (metadata.PackageNotFoundError, ValueError):
        return None


def _archive(files: Mapping[str, bytes]) -> bytes:
    _check_size(len(files), sum(map(len, files.values())))
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(_checked_name(name))
            entry.create_system, entry.external_attr = 3, 0o100644 << 16
            archive.writestr(entry, files[name])
    return buffer.getvalue()


def _files(content: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        entries = archive.infolist()
        _check_size(len(entries), sum(entry.file_size for entry in entries))
        files = {_checked_name(entry.orig_filename): archive.read(entry) for entry in entries}
    if len(files) < len(entries):
        raise BadBundle("the bundle holds two files of one name")
    return files


def _check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise BadBundle(
            f"a bundle holds at most {MAX_FILES:,} files and {MAX_BYTES:,} bytes; "
            f"this one has {count:,} and {size:,}"
        )


def _checked_name(name: str) -> str:
    if not name.isprintable() or "\\" in name or {"", ".", ".."} & set(name.split("/")):
        raise BadBundle(f"a bundle cannot hold a file named {name!r}")
    return name
