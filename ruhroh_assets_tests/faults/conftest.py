from types import SimpleNamespace

import pytest

from ruhroh_assets_tests.faults import disks
from ruhroh_assets_tests.studies import MONTHS


@pytest.fixture(scope="session")
def _change(tmp_path_factory):
    study = disks.tiny_study(tmp_path_factory.mktemp("change"), windows=MONTHS)
    disks.run(study, "june")
    disks.run(study)
    disks.tiny_study(study, cost="0.3", model="gpt-5")
    start, before = disks.files(study), disks.result(study)
    disks.run(study)
    return SimpleNamespace(
        study=study, start=start, before=before, end=disks.files(study), after=disks.result(study)
    )


@pytest.fixture
def change(_change):
    """A study that has run. Since then July's runs have changed, and June has left it.

    It keeps its folder from test to test, since the warehouse names that.
    """
    disks.restore(_change.study, _change.start)
    return _change
