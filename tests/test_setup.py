"""`scripts/setup`, with stubs for the interpreters so that nothing is installed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it is a shell script")

# It prints its identity as the script's probe expects, and logs the modules that it runs.
INTERPRETER_STUB = """#!/bin/sh
case "$1 $2" in
"-m venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python && cp "$0" .venv/bin/pip ;;
-m*) echo "$2" >>log ;;
*) echo {identity} ;;
esac
"""


@pytest.fixture
def run_setup(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "bin").mkdir()
    for name in ("scripts/setup", "pyproject.toml"):
        shutil.copy(Path(__file__).parents[1] / name, tmp_path / name)
    for tool in ("cmp", "cp", "dirname", "mkdir", "rm", "tee"):  # Not apt-get.
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run_script(interpreter_script):
        (interpreter := tmp_path / "bin" / "python3").write_text(interpreter_script)
        interpreter.chmod(0o755)
        environment = {"PATH": str(tmp_path / "bin")}
        return subprocess.run(
            [tmp_path / "scripts" / "setup"], env=environment, capture_output=True, text=True
        )

    return run_script


def test_unsupported_python_gives_one_line_error(run_setup, tmp_path):
    result = run_setup("#!/bin/sh\nexit 1")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and "Python 3.15" in line
    assert not (tmp_path / ".venv").exists()


def test_venv_is_rebuilt_only_when_interpreter_changes(run_setup, tmp_path):
    install_counts = []
    for identity in ("first", "first", "second"):
        assert run_setup(INTERPRETER_STUB.format(identity=identity)).returncode == 0
        install_counts.append((tmp_path / "log").read_text().count("pip"))
    assert install_counts == [1, 1, 2]
    assert "second" in (tmp_path / ".venv" / "bin" / "python").read_text()
