import sys
from types import SimpleNamespace

import pytest

from skillc.cli.main import main
from support.registries import url  # noqa: F401 - a fixture


@pytest.fixture
def skillc(monkeypatch, capsys, tmp_path):
    """The command, in this process, which saves importing it for every step."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SKILLC_DATABASE_URL", raising=False)

    def run(*arguments, expect=0):
        monkeypatch.setattr(sys, "argv", ["skillc", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert (ended.value.code or 0) == expect, out + err
        return SimpleNamespace(stdout=out, stderr=err, output=out + err)

    return run


@pytest.fixture
def configured(url, skillc, monkeypatch):  # noqa: F811
    """The URL of the registry that commands use."""
    monkeypatch.setenv("SKILLC_DATABASE_URL", url)
    return url
