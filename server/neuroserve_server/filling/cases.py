"""Tell a table from a scan."""

from neuroserve_server.errors import InputError
from neuroserve_server.filling.job import Filled, FillOptions
from neuroserve_server.filling.tables import fill_table_case
from neuroserve_server.formats.decoders import DecoderPool
from neuroserve_server.formats.nifti_start import is_nifti
from neuroserve_server.formats.pictures import is_picture
from neuroserve_server.formats.reading import Input
from neuroserve_server.impute.methods import check_name
from neuroserve_server.limits import Limits
from neuroserve_server.trace import Trace

_FOR_TABLES = ("time", "group", "exclude", "decimal_mark", "sheet", "format")
_FOR_SCANS = ("slices", "frames")


def fill(
    inputs: list[Input], options: FillOptions, limits: Limits, decoders: DecoderPool, trace: Trace
) -> Filled:
    check_name(options.method)
    if not any(item.is_dicom for item in inputs):
        if len(inputs) != 1:
            raise InputError("Send one table, one NIfTI file or the DICOM files of one series.")
        (item,) = inputs
        if not item.array and is_picture(item.content):
            raise InputError("It is a picture. Send a table, a NIfTI file or a DICOM series.")
        if len(item.array.shape) < 3 if item.array else not is_nifti(item.content):
            _refuse(options, _FOR_SCANS, "a table")
            return fill_table_case(item, options, limits, trace)
    _refuse(options, _FOR_TABLES, "a scan, which comes back as NIfTI")
    from neuroserve_server.filling.scans import fill_scan_case  # noqa: PLC0415  (slow)

    return fill_scan_case(inputs, options, limits, decoders, trace)


def _refuse(options: FillOptions, names: tuple[str, ...], case: str) -> None:
    for name in names:
        if getattr(options, name):
            raise InputError(f"The option `{name}` does not apply to {case}.")
