import pytest

import hnet_viewer as hv
from hnet_viewer.context.matching.library import get_builtin_images


@pytest.fixture(scope="session")
def matcher():
    return hv.Matcher(get_builtin_images())
