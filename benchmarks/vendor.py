"""What a skill pays for the parts of a vendor's large spec that it does not use.

VENDOR_SPEC names a real spec, and VENDOR_OPERATIONS the operations to use, with commas. Without
them, the spec is a synthetic one of 7 MB.
"""

import json
import os
from pathlib import Path

import psutil
import yaml

from benchmarks.generating import timed
from benchmarks.load import running
from benchmarks.peers import BIN
from benchmarks.projects import INVOICE, large_spec, write_project
from benchmarks.results import interleaved, print_table, spread
from benchmarks.serving import deploy
from skillc.compiler.spec.load import load_spec
from skillc.core.jsonvalue import dumps
from skillc.core.project import Project

_SYNTHETIC_OPERATIONS = 1700


def main(scratch: Path, rounds: int) -> None:
    if path := os.environ.get("VENDOR_SPEC"):
        text = Path(path).read_text(encoding="utf-8")
        names = os.environ["VENDOR_OPERATIONS"].split(",")
    else:
        document = yaml.load(large_spec(_SYNTHETIC_OPERATIONS), yaml.CSafeLoader)
        text, names = json.dumps(document, indent=4), ["putRecord1", "putRecord50", "putRecord900"]
    whole = _project(scratch / "whole", text, names)
    used = load_spec(Project.find(whole), "invoice").contract.upstreams["vendor"].document
    roots = {
        "No upstream": write_project(scratch / "none", {"invoice": INVOICE.spec()}),
        "Only what is used": _project(scratch / "cut", dumps(used, indent=4), names),
        "The whole spec": whole,
    }
    runs = {name: timed(root, [BIN / "skillc", "generate"]) for name, root in roots.items()}
    rows = []
    for name, samples in interleaved(runs, rounds).items():
        root, seconds = roots[name], [sample.seconds for sample in samples]
        sizes = [
            max(sample.megabytes for sample in samples),
            _megabytes(root / "generated/invoice"),
            *_serving_megabytes(root),
        ]
        spec_size = _megabytes(root / "specs/invoice")
        rows.append([name, f"{spec_size:.2f}", spread(seconds), *(f"{size:.1f}" for size in sizes)])
    measures = ("`generate`, s", "`generate`, MB", "Package, MB", "Worker, MB", "Gateway, MB")
    print_table(("Upstream", "Specs, MB", *measures), rows)


def _project(root: Path, vendor_spec: str, names: list[str]) -> Path:
    spec = yaml.safe_load(INVOICE.spec())
    upstream = {"spec": "vendor.yaml", "operations": names}
    spec["x-skill"] = spec.get("x-skill", {}) | {"upstreams": {"vendor": upstream}}
    write_project(root, {"invoice": yaml.safe_dump(spec, sort_keys=False)})
    (root / "specs/invoice/vendor.yaml").write_text(vendor_spec, encoding="utf-8")
    return root


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir() if path.is_file()) / 1e6


def _serving_megabytes(root: Path) -> tuple[float, float]:
    """The resident size of the largest sandbox process, and of the gateway, after a call."""
    handlers = root / "src/skills/invoice"
    handlers.rename(handlers.with_name("stubs"))
    INVOICE.write_handlers(root, ["invoice"])
    url = f"sqlite:///{root}/registry.db"
    key = deploy(root, url, ["invoice"])
    environment = {  # The upstream is never called.
        "SKILLC_DATABASE_URL": url,
        "SKILL_INVOICE__VENDOR__URL": "http://127.0.0.1",
        "SKILL_INVOICE__VENDOR__SECRET": "unused",
    }
    with running([BIN / "skillc", "gateway"], root, environment, "/skills/invoice", key) as server:
        gateway, *sandbox = map(_resident_megabytes, server.processes())
    return max(sandbox), gateway


def _resident_megabytes(process: psutil.Process) -> float:
    return float(process.memory_info().rss) / 1e6
