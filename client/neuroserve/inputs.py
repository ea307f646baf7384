"""From files and arrays to messages, and from a mask back to an array."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

from neuroserve.cases import Case, find_cases
from neuroserve.dicom_files import Entry
from neuroserve.errors import CaseError
from neuroserve.names import is_nifti_name, parse_nifti_name
from neuroserve.v1 import service_pb2, transfer_pb2
from neuroserve.v1.records_pb2 import Record
from neuroserve.v1.transfer_pb2 import Input

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

_LARGEST_FILE_BYTES = 2**31 - 2**20  # what one protobuf message holds


@runtime_checkable
class Array(Protocol):
    def __array__(self) -> Any: ...


Item = str | os.PathLike[str] | bytes | Array | Input | Case
Source = Item | Iterable[Item] | Mapping[str, Any] | Sequence[Mapping[str, Any]]


def file_input(file: str | os.PathLike[str] | bytes, sequence: str | None = None) -> Input:
    """A file or its bytes. `sequence` is t1, t1c, t2 or flair; a NIfTI's name can give it too."""
    if isinstance(file, bytes):
        return Input(content=file, sequence=_sequence(sequence))
    return _read(Path(file), sequence)


def array_input(
    array: "ArrayLike",
    sequence: str | None = None,
    *,
    spacing_mm: Sequence[float] = (),
    index_to_lps_mm: "ArrayLike" = (),
) -> Input:
    """An array of (rows, columns) or (slices, rows, columns), with what is known of its grid."""
    import numpy as np  # noqa: PLC0415  (slow to import, and files do without)

    values = np.asarray(array)
    layout = transfer_pb2.ArrayLayout(
        shape=values.shape,
        data_type=values.dtype.name,
        spacing_mm=spacing_mm,
        index_to_lps_mm=np.ravel(index_to_lps_mm).tolist(),
    )
    content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return Input(content=content, sequence=_sequence(sequence), array=layout)


def mask_array(answer: service_pb2.SegmentResponse, index: int = 0) -> "NDArray[np.uint8]":
    """The answer's `mask_array` output; with several pictures, that of picture `index`."""
    import numpy as np  # noqa: PLC0415

    masks = [out for out in answer.outputs if out.kind == transfer_pb2.OUTPUT_KIND_MASK_ARRAY]
    if not masks:
        raise ValueError('The answer has no mask array. Ask for it with outputs=["mask_array"].')
    return np.frombuffer(masks[index].content, np.uint8).reshape(masks[index].shape).copy()


def inputs_of(source: Source, sequence: str | None = None) -> list[Input]:
    """One case's inputs. `sequence` names those that are paths, bytes or bare arrays."""
    if isinstance(source, Input):
        return [source]
    if isinstance(source, bytes):
        return [file_input(source, sequence)]
    if isinstance(source, str | os.PathLike):
        case, *others = find_cases(os.fspath(source))
        if others:
            raise CaseError(f"It holds {len(others) + 1} cases. Make one call for each.")
        return inputs_of(case, sequence)
    if isinstance(source, Case):
        named = sequence if len(source.files) == 1 or source.is_dicom else None
        return [_read(file, named) for file in source.files]
    if isinstance(source, Array):
        return [array_input(source, sequence)]
    if isinstance(source, Mapping):
        raise CaseError("Send patient records as one list, without images among them.")
    return [found for item in source for found in inputs_of(item, sequence)]


def records_of(source: Source) -> list[Record]:
    """Empty unless `source` is patient records. None and NaN are gaps."""
    rows = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(row, Mapping) for row in rows):
        return []
    return [
        Record(
            values={str(name): str(cell) for name, cell in dict(row).items() if cell is not None}
        )
        for row in cast(list[Mapping[str, Any]], rows)
    ]


def series_choices(series: Mapping[str, str | None]) -> list[transfer_pb2.SeriesChoice]:
    return [
        transfer_pb2.SeriesChoice(series=str(key), sequence=_sequence(sequence))
        for key, sequence in series.items()
    ]


def _read(file: Entry, sequence: str | None) -> Input:
    if sequence is None and is_nifti_name(file.name):
        sequence = parse_nifti_name(file.name).sequence
    try:
        size = (
            file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
        )
        if size > _LARGEST_FILE_BYTES:
            raise CaseError(f"{file.name} has {size:,} bytes, and the limit for a file is 2 GB.")
        return file_input(file.read_bytes(), sequence)
    except OSError as error:
        raise CaseError(f"{file.name} cannot be read: {error.strerror}.") from None
    except (zipfile.BadZipFile, zlib.error, RuntimeError):
        raise CaseError(f"{file.name} cannot be unzipped: it is damaged or encrypted.") from None


def _sequence(name: str | None) -> transfer_pb2.Sequence.ValueType:
    constant = f"SEQUENCE_{(name or 'unspecified').upper()}"
    if constant not in transfer_pb2.Sequence.DESCRIPTOR.values_by_name:
        raise CaseError(f"{name!r} is not a sequence. Use t1, t1c, t2 or flair.")
    return transfer_pb2.Sequence.Value(constant)
