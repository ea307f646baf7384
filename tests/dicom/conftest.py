from contextlib import closing

import pytest

from neuroserve_server.formats.decoders import DecoderPool


@pytest.fixture(scope="session")
def decoders():
    with closing(DecoderPool(2)) as pool:
        yield pool
