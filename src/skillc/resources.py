"""Where the built-in templates and example skills are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries copies of the repository's folders under _data; a checkout has the originals.
_HOME = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parents[1]

TEMPLATES = _HOME / "templates"
EXAMPLE_SPECS = _HOME / "specs"
EXAMPLE_HANDLERS = _HOME / "src" / "skills"
