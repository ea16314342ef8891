import pytest

import urban_bayes as ub


@pytest.fixture(scope="session")
def outputs(hostile_fit, tmp_path_factory):
    ub.write_outputs(hostile_fit, folder := tmp_path_factory.mktemp("outputs"))
    return folder
