import numpy as np
import pytest

from neuroserve_server.imaging.regions import CORE, ENHANCING, WHOLE, MaskValue
from neuroserve_server.imaging.scan import Prepared, Scan
from neuroserve_server.imaging.study import Sequence, Series
from neuroserve_server.imaging.volume import Geometry, Volume
from neuroserve_server.segment.outline import outline


@pytest.mark.parametrize(
    ("core_mm", "enhancing_mm", "is_kept"), [(40, 6, False), (40, 9, True), (8, 6, True)]
)
def test_only_a_speck_in_a_large_core_is_not_called_enhancing(core_mm, enhancing_mm, is_kept):
    voxels = np.pad(np.ones((150, 150, 150), np.float32), 2)
    head = Prepared.of(Series(Volume(voxels, Geometry(np.eye(4))), "head"))
    scores = np.zeros((4, *head.grid.shape), np.uint8)
    for channel, side in ((WHOLE, core_mm), (CORE, core_mm), (ENHANCING, enhancing_mm)):
        scores[channel, :side, :side, :side] = 255
    mask = outline(Scan(head, {Sequence.T1C: head.image}), scores).mask
    assert (MaskValue.ENHANCING in mask) == is_kept
    assert MaskValue.NECROTIC in mask
