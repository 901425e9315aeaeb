"""Made-up secrets and stand-in programs for the tests of `scan` and `check`."""

import json
import shutil
import sys
import textwrap

from support.projects import REPOSITORY, missing

# Put together here, so that no scanner takes this file for a leak.
GITHUB_TOKEN = "ghp" + "_" + "Zq8Lw3Xv7Rt2" + "Nk5Hb9Md4Jc6" + "Fy1Gp0Se7Ua3"
AWS_KEY = "AKIA" + "Q7ZLW3XV" + "RT2NK5HB"
PASSWORD = "tr0mbone" + "Quay"
RANDOM = "pX9vLq2Zr7Tn" + "K4bHs8Wd1Yc6" + "Fm3Gj5Ae0UoR"

SPEC = """
openapi: 3.1.0
info: {title: Greeter, version: "1"}
x-skill: {version: 1}
paths:
  /greetings:
    post:
      operationId: greet
      description: Greets a person by name, in at most forty characters.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Person"}
      responses:
        "200":
          description: The greeting.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Greeting"}
components:
  schemas:
    Person:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, maxLength: 20}
    Greeting:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        text: {type: string, maxLength: 40}
"""


def tool(name):
    """A program that .ci/tools installs."""
    found = shutil.which(name, path=REPOSITORY / ".tools" / "bin") or shutil.which(name)
    return found or missing(f"{name} is not installed: run .ci/tools")


def stand_in(workspace, name, code):
    """A Python program in the workspace's bin/."""
    path = workspace.write(f"bin/{name}", f"#!{sys.executable}\n{textwrap.dedent(code)}")
    path.chmod(0o755)
    return path


def configure(workspace, *programs, **settings):
    """Sets [tool.skillc.scan]. Only the given programs and those in bin/ are on PATH."""
    lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    workspace.write("pyproject.toml", "\n".join(["[tool.skillc]", "[tool.skillc.scan]", *lines]))
    folder = workspace.root / "bin"
    folder.mkdir(exist_ok=True)
    for name in programs:
        if not (folder / name).exists():
            (folder / name).symlink_to(tool(name))
    workspace.env["PATH"] = str(folder)


def scanned(workspace, *arguments, expect):
    done = workspace.run("scan", "--format", "json", *arguments, expect=expect)
    return json.loads(done.stdout) | {"output": done.output}
