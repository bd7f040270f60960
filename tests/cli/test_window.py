import sys

import pytest

from hnet_viewer.engine.workspace import Workspace


@pytest.fixture
def open_window_calls(monkeypatch):
    """Mock `open_window`, and return the list of its (workspace, path) arguments."""
    calls = []
    monkeypatch.setattr(
        "hnet_viewer.gui.launch.open_window", lambda *arguments: calls.append(arguments)
    )
    return calls


def test_flags_set_the_initial_workspace(run_cli, open_window_calls):
    assert run_cli("scene.png --model paper --sigma2 7 --lambda 2").status == 0
    ((workspace, path),) = open_window_calls
    assert (workspace.model.recipe.name, path.name) == ("paper", "scene.png")
    assert (workspace.get_value("sigma2"), workspace.get_value("lam")) == (7, 2)


def test_flags_override_a_saved_workspace(run_cli, open_window_calls):
    Workspace.create_default().with_values(gamma1=0.3, sigma2=2).save("work.hnet")
    run_cli("work.hnet --sigma2 7")
    ((workspace, path),) = open_window_calls
    assert (workspace.get_value("gamma1"), workspace.get_value("sigma2"), path) == (0.3, 7, None)


@pytest.mark.parametrize("line", ["", "render -o out.png", "experiment detection -o out"])
def test_missing_qt_prints_a_one_line_error(run_failing_cli, monkeypatch, line):
    monkeypatch.setitem(sys.modules, "PyQt6.QtWidgets", None)
    assert "Qt cannot start" in run_failing_cli(line)


@pytest.mark.parametrize("command", ["", "train", "detect", "context", "experiment", "render"])
def test_help_lists_the_parameters(run_cli, command):
    result = run_cli(f"{command} --help")
    assert result.status == 0 and "--gamma1" in "".join(result.out)


def test_version_flag(run_cli):
    assert run_cli("--version").out[0].count(".") == 2
