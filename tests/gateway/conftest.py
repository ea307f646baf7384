import pytest

from tests.dicom.scanner import head
from tests.gateway.parts import Gateway, running_pacs


@pytest.fixture
def pacs():
    with running_pacs() as started:
        yield started


@pytest.fixture
def gateway(server, pacs, tmp_path):
    """Makes one between the test's PACS and the shared server."""
    common = ("--server", server.address, "--to", pacs.address)
    return lambda *arguments: Gateway(tmp_path / "spool", *common, *arguments)


@pytest.fixture(scope="session")
def slab(study):
    """Makes a series of a few thick slices through the lesion."""
    return lambda sequence, **tags: head(study, sequence, title=sequence, **tags)[39:58:3]
