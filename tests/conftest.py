import os
from typing import NamedTuple

import pytest

from offnominal.cli import main


class Ran(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Run the command line in this process."""

    def run(*words):
        with pytest.raises(SystemExit) as stopped:
            main([str(word) for word in words])
        return Ran(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def install_detector(tmp_path, monkeypatch):
    """Add a kind of detector as an installed package would, through an entry point."""

    def install(kind, target):
        info = tmp_path / "site" / f"{kind}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: {kind}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[offnominal.detectors]\n{kind} = {target}\n")
        monkeypatch.syspath_prepend(info.parent)

    return install


def pytest_sessionfinish(session):
    """CI installs every program that a test needs, so there a skip is a failure."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("OFFNOMINAL_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
