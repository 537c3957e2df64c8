import pytest

from tests.support.synthetic_data import make_color_directory


@pytest.fixture(scope="session")
def color_directory(tmp_path_factory):
    return make_color_directory(tmp_path_factory.mktemp("colors"), 40)
