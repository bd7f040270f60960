"""The public interface documents itself: `help()` is complete, and its examples run."""

import doctest
import importlib
import inspect
import re
from annotationlib import Format
from operator import attrgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import hnet_viewer as hv
from hnet_viewer.network.equations import POOLING_METHODS
from hnet_viewer.network.training.factorization import RULES

PACKAGE_DIRECTORY = Path(hv.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.mark.parametrize("module_name", MODULES_WITH_EXAMPLES)
@patch.dict(POOLING_METHODS)  # Examples register a pooling function and a rule.
@patch.dict(RULES)
def test_examples_run(module_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = importlib.import_module(module_name.removesuffix(".__init__"))
    results = doctest.testmod(module, extraglobs={"hv": hv, "np": np}, verbose=False)
    assert results.attempted and not results.failed


def list_public_functions():
    for name in hv.__all__:
        value = getattr(hv, name)
        if inspect.isclass(value):
            members = (getattr(value, member) for member in vars(value) if member[0] != "_")
            yield from (item for item in members if callable(item))
        elif callable(value):
            yield value


@pytest.mark.parametrize("function", [*list_public_functions()], ids=attrgetter("__qualname__"))
def test_every_parameter_is_documented(function):
    signature = inspect.signature(function, annotation_format=Format.STRING)
    # A parameter has an entry in a NumPy section or, in a one-line docstring, is in backticks.
    entries = " ".join(re.findall(r"^[\w*, ]+ : |`\w+`", inspect.getdoc(function), re.MULTILINE))
    assert set(signature.parameters) - {"self"} <= set(re.findall(r"\w+", entries))
