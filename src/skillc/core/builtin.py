"""Where the built-in templates and example skills are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries copies of the repository's folders under _data; a checkout has the originals.
_HOME = PACKAGE / "_data" if (PACKAGE / "_data").is_dir() else PACKAGE.parents[1]

TEMPLATES = _HOME / "templates"
EXAMPLE_SPECS = _HOME / "specs"
EXAMPLE_HANDLERS = _HOME / "src" / "skills"
