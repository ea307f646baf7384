"""The coded concepts in a SEG and an SR."""

from pydicom.sr.coding import Code

from neuroserve_server.imaging.measurements import Side
from neuroserve_server.imaging.regions import MaskValue, Region, Tissue

PRIVATE_SCHEME = "99NEUROSERVE"
_LONGEST_MEANING = 64


def private(meaning: str) -> Code:
    """A site's own label can hold any letter, and a source's character set need not."""
    meaning = ascii(meaning)[1:-1].replace("\\", "_")
    return Code(meaning.lower().replace(" ", "_"), PRIVATE_SCHEME, meaning[:_LONGEST_MEANING])


ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
BRAIN = Code("12738006", "SCT", "Brain")
CERTAINTY = Code("111012", "DCM", "Certainty of Finding")
COMMENT = Code("121106", "DCM", "Comment")
CONCLUSION = Code("121077", "DCM", "Conclusion")
DEVICE = Code("121007", "DCM", "Device")
LESION = Code("52988006", "SCT", "Lesion")
LONG_AXIS = Code("103339001", "SCT", "Long Axis")
MRI = Code("25056-3", "LN", "MRI unspecified body region")
NEOPLASM = Code("108369006", "SCT", "Neoplasm")
# OHIF shows a report of this title as text. Under the more usual 126000 it draws only contours.
ONCOLOGY_REPORT = Code("126001", "DCM", "Oncology Measurement Report")
PERPENDICULAR_AXIS = Code("131189007", "SCT", "Perpendicular Axis")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
TISSUE = Code("85756007", "SCT", "Tissue")
VOLUME = Code("118565006", "SCT", "Volume")

MILLILITER = Code("mL", "UCUM", "mL")
MILLIMETER = Code("mm", "UCUM", "mm")
PERCENT = Code("%", "UCUM", "percent")

# The values of NEOPLASM
PRESENT = Code("52101004", "SCT", "Present")
ABSENT = Code("272519000", "SCT", "Absent")
INDETERMINATE = Code("82334004", "SCT", "Indeterminate")
NOT_ATTEMPTED = Code("111225", "DCM", "Not Attempted")

GRADE = private("Predicted grade")
HIGH_GRADE_PROBABILITY = private("Probability of high grade")
CLASSES = {
    "glioma": Code("C3059", "NCIt", "Glioma"),
    "meningioma": Code("C3230", "NCIt", "Meningioma"),
    "pituitary": private("Pituitary tumor"),
}
TISSUES = {
    MaskValue.NECROTIC: Code("C81175", "NCIt", "Non-Enhancing Lesion"),
    MaskValue.EDEMA: Code("79654002", "SCT", "Edema"),
    MaskValue.ENHANCING: Code("C113842", "NCIt", "Enhancing Lesion"),
    MaskValue.UNDIVIDED: NEOPLASM,
}
NORMAL_TISSUES = {
    Tissue.CSF: Code("65216001", "SCT", "Cerebrospinal Fluid"),
    Tissue.GRAY_MATTER: Code("389081007", "SCT", "Gray Matter"),
    Tissue.WHITE_MATTER: Code("389080008", "SCT", "White Matter"),
}
REGION_VOLUMES = {
    Region.WHOLE: private("Whole tumor volume"),
    Region.CORE: private("Tumor core volume"),
    Region.ENHANCING: private("Enhancing tumor volume"),
}
LATERALITIES: dict[Side | None, Code] = {
    Side.LEFT: Code("7771000", "SCT", "Left"),
    Side.RIGHT: Code("24028007", "SCT", "Right"),
    Side.BOTH: Code("51440002", "SCT", "Bilateral"),
}
