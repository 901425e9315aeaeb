"""Sends the JSON Schema Test Suite through `skillc generate` and `skillc serve`.

Each schema of the suite is the request and the response of one operation, whose handler returns
its request's body. A valid value must come back equal, and an invalid one must get a 422.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import httpx
import msgspec

from benchmarks.peers import BIN
from benchmarks.projects import generate, write_project

DRAFT = "https://json-schema.org/draft/2020-12/schema"
IDENTIFIERS = {"$id", "$anchor", "$dynamicAnchor", "$dynamicRef"}


class Example(msgspec.Struct):
    description: str
    data: msgspec.Raw
    """Sent as the suite wrote it, so that no number is rounded on the way."""
    valid: bool


class Group(msgspec.Struct):
    description: str
    schema: msgspec.Raw
    tests: list[Example]


def members(value: object) -> Iterator[tuple[str, object]]:
    """The members of every object in a JSON value."""
    if isinstance(value, dict):
        yield from value.items()
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from members(item)


def stands_alone(group: Group) -> bool:
    for key, value in members(msgspec.json.decode(group.schema)):
        is_remote = key == "$ref" and isinstance(value, str) and not value.startswith("#")
        if key in IDENTIFIERS or is_remote or (key == "$schema" and value != DRAFT):
            return False
    return True


def read_groups(folder: Path) -> dict[str, Group]:
    """By a name such as `allof_3`. format.json expects formats to be ignored, so it is left out."""
    return {
        f"{re.sub('[^a-z0-9]', '', path.stem.lower())}_{index}": group
        for path in sorted(folder.glob("*.json"))
        if path.name != "format.json"
        for index, group in enumerate(msgspec.json.decode(path.read_bytes(), type=list[Group]))
        if stands_alone(group)
    }


def write_skill(root: Path, groups: dict[str, Group]) -> None:
    """Each schema is a file of its own, unchanged, so that its `#` references still hold."""
    paths = {}
    for name in groups:
        content = {"application/json": {"schema": {"$ref": f"{name}.json"}}}
        operation = {
            "operationId": name,
            "requestBody": {"required": True, "content": content},
            "responses": {"200": {"description": "The request's body.", "content": content}},
        }
        paths[f"/{name}"] = {"post": operation}
    spec = {"openapi": "3.1.0", "info": {"title": "Suite", "version": "1"}, "paths": paths}
    write_project(root, {"suite": json.dumps(spec)})
    for name, group in groups.items():
        (root / "specs/suite" / f"{name}.json").write_bytes(group.schema)
    handlers = root / "src/skills/suite/handlers.py"
    handlers.parent.mkdir(parents=True)
    handlers.write_text(
        "".join(f"async def {name}(request, ctx):\n    return request.body\n" for name in groups)
    )


@contextmanager
def serving(root: Path) -> Iterator[httpx.Client]:
    log = root / "serve.log"
    # With SKILLC_DATABASE_URL, the calls would be logged in a real registry.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SKILLC_")}
    with log.open("w") as output:
        command = [BIN / "skillc", "serve", "--port", "0"]
        server = subprocess.Popen(command, cwd=root, env=env, stdout=output, stderr=output)
    try:
        while not (address := re.search(r"http://\S+/skills/suite\n", log.read_text())):
            try:
                server.wait(0.2)
            except subprocess.TimeoutExpired:
                continue
            raise SystemExit(f"skillc serve did not start:\n{log.read_text()}")
        with httpx.Client(base_url=address[0].strip(), trust_env=False, timeout=30) as client:
            yield client
    finally:
        server.terminate()
        server.wait()


def comparable(text: bytes) -> object:
    """Numbers become tuples, so that 1 equals 1.0 and does not equal true."""

    def number(digits: str) -> tuple[str, Decimal]:
        return "number", Decimal(digits)

    return json.loads(text, parse_int=number, parse_float=number)


def passes(example: Example, answer: httpx.Response) -> bool:
    if not example.valid:
        return answer.status_code == 422
    sent = bytes(example.data)
    return answer.status_code == 200 and comparable(answer.content) == comparable(sent)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make conformance SUITE=", description=__doc__)
    parser.add_argument("suite", type=Path, help="a clone of the suite, or a folder of its files")
    suite = parser.parse_args().suite.expanduser()
    folder = suite / "tests/draft2020-12" if (suite / "tests/draft2020-12").is_dir() else suite
    try:
        groups = read_groups(folder)
    except msgspec.DecodeError as error:
        parser.error(f"{folder} holds JSON that is not a file of the suite: {error}")
    if not groups:
        parser.error(f"{suite} is not a clone of json-schema-org/JSON-Schema-Test-Suite")
    examples = [(name, example) for name, group in groups.items() for example in group.tests]
    passed = 0
    with tempfile.TemporaryDirectory() as scratch:
        write_skill(Path(scratch), groups)
        generate(Path(scratch))
        with serving(Path(scratch)) as client:
            for name, example in examples:
                headers = {"Content-Type": "application/json"}
                answer = client.post(name, content=bytes(example.data), headers=headers)
                if passes(example, answer):
                    passed += 1
                else:
                    print(f"FAILED {name} ({groups[name].description}): {example.description}")
                    print(f"  {answer.status_code} {answer.text[:200]}")
    print(f"{passed:,} of {len(examples):,} passed")
    return 0 if passed == len(examples) else 1


if __name__ == "__main__":
    sys.exit(main())
