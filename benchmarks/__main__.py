import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import (
    generating,
    migrating,
    overload,
    router,
    serving,
    simulating,
    uploading,
    vendor,
)

PARTS = {
    "generating": generating.main,
    "migrating": migrating.main,
    "router": router.main,
    "serving": serving.main,
    "effects": serving.with_effects,
    "overload": overload.main,
    "uploading": uploading.main,
    "vendor": vendor.main,
    "simulating": simulating.main,
    "planted": simulating.find_planted,
}

parser = argparse.ArgumentParser(prog="make bench BENCH=")
parser.add_argument("--only", choices=PARTS)
parser.add_argument("--rounds", type=int, default=5)
options = parser.parse_args()

# The peers are installed with bytecode, so skillc is compiled too.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}")
print(f"Medians of {options.rounds} interleaved rounds, with the lowest and the highest.\n")
with tempfile.TemporaryDirectory() as scratch:
    for name in [options.only] if options.only else PARTS:
        PARTS[name](Path(scratch), options.rounds)
