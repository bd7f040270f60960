import pytest

from hnet_viewer.data.datasets.loader import read_dataset
from tests.data.datasets.builders import write_directory, write_zip


@pytest.fixture(params=[write_directory, write_zip])
def read_files(request, tmp_path):
    return lambda files: read_dataset(request.param(tmp_path, files))
