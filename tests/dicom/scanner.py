"""Writes arrays as a scanner would."""

import copy
import io

import numpy as np
from pydicom import Dataset, FileMetaDataset, dcmread, uid

STUDY = "2.25.1"
AXIAL = np.array([[0, 0, 1.5, -40], [0, 1.25, 0, -30], [3, 0, 0, 10], [0, 0, 0, 1]])


def series(voxels, index_to_lps_mm=AXIAL, number=1, title="T1 post", study=STUDY, **tags):
    """Classic instances of a (slice, row, column) array, in slice order."""
    _, down, across = np.transpose(index_to_lps_mm[:3, :3])
    spacing = np.linalg.norm([down, across], axis=1)
    instances = []
    for index, plane in enumerate(voxels):
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.update(
            {
                "SOPClassUID": uid.MRImageStorage,
                "ImageType": ["ORIGINAL", "PRIMARY", "M"],
                "Modality": "MR",
                "PatientName": "Simulated^Head",
                "PatientID": "SIM-7",
                "StudyDate": "20240229",
                "StudyTime": "101500",
                "StudyInstanceUID": study,
                "FrameOfReferenceUID": f"{study}.0",
                "SeriesInstanceUID": f"{study}.{number}",
                "SeriesNumber": number,
                "SeriesDescription": title,
                "InstanceNumber": index + 1,
                "ImagePositionPatient": _decimals((index_to_lps_mm @ (index, 0, 0, 1))[:3]),
                "ImageOrientationPatient": _decimals([*across / spacing[1], *down / spacing[0]]),
                "PixelSpacing": _decimals(spacing),
                "SliceThickness": round(np.linalg.norm(index_to_lps_mm[:3, 0]), 4),
            }
        )
        image.set_pixel_data(np.ascontiguousarray(plane, np.int16), "MONOCHROME2", 16)
        image.SOPInstanceUID = f"{study}.{number}.{index + 1}"
        image.update(tags)
        instances.append(image)
    return instances


def enhanced(instances):
    """One multi-frame instance with these as its frames, in the order given."""
    image = copy.deepcopy(instances[0])
    image.SOPClassUID = uid.EnhancedMRImageStorage
    image.NumberOfFrames = len(instances)
    image.PixelData = b"".join(instance.PixelData for instance in instances)
    shared = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    }
    own = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }

    def groups(source, layout):
        return _dataset(
            {
                sequence: [_dataset({k: source.get(k) for k in keywords})]
                for sequence, keywords in layout.items()
                if keywords[0] in source
            }
        )

    image.SharedFunctionalGroupsSequence = [groups(instances[0], shared)]
    image.PerFrameFunctionalGroupsSequence = [groups(instance, own) for instance in instances]
    for keywords in (shared | own).values():
        for keyword in keywords:
            image.pop(keyword, None)
    return image


def head(study, /, sequence, step=2, **options):
    """A series of a simulated study, with voxels of `step` mm."""
    return series(*head_voxels(study, study.images[sequence], step), **options)


def head_voxels(study, image, step=2):
    to_lps_mm = np.diag([-1, -1, 1, 1]) @ study.index_to_ras_mm[:, [2, 1, 0, 3]]
    return image.T[::step, ::step, ::step], to_lps_mm @ np.diag([step, step, step, 1])


def encoded(instances):
    files = []
    for instance in instances:
        buffer = io.BytesIO()
        instance.file_meta.MediaStorageSOPClassUID = instance.SOPClassUID
        instance.save_as(buffer, enforce_file_format=True)
        files.append(buffer.getvalue())
    return files


def decoded(content):
    return dcmread(io.BytesIO(content))


def save(instances, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for instance, content in zip(instances, encoded(instances), strict=True):
        (folder / f"IM{instance.SOPInstanceUID.replace('.', '_')}").write_bytes(content)
    return folder


def files_in(folder):
    return [path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file()]


def _dataset(values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def _decimals(values):
    return [round(float(value), 6) for value in values]
