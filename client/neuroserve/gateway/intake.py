"""What happens to each instance, however it arrives."""

from pydicom import Dataset

from neuroserve.gateway import metrics
from neuroserve.gateway.failures import RefusedError
from neuroserve.gateway.layout import is_uid
from neuroserve.gateway.spool import Spool

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
_OWN_MANUFACTURER = "neuroserve"


def admit(header: Dataset, content: bytes, sender: object, spool: Spool) -> None:
    """Spool it, unless it is a result of ours that the PACS sends round."""
    if header.get("Manufacturer") == _OWN_MANUFACTURER and header.get("Modality") in ("SEG", "SR"):
        metrics.INSTANCES.labels("own_result").inc()
        return
    study, series, instance = (str(header.get(keyword)) for keyword in _UIDS)
    if not all(map(is_uid, (study, series, instance))):
        raise RefusedError("Its study, series or instance UID is not valid.")
    spool.add((study, series, instance), content, sender)
    metrics.INSTANCES.labels("spooled").inc()
