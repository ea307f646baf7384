import pytest


@pytest.fixture(scope="session")
def site(healthy_study, tmp_path_factory):
    """Ten patients of each class."""
    from tests.training.site import write_site  # noqa: PLC0415  (it skips without the train extra)

    return write_site(tmp_path_factory.mktemp("site"), healthy_study, range(10))
