import subprocess

from tests.dicom.results import evidence_of
from tests.dicom.scanner import decoded, enhanced, head, save
from tests.support import ROOT, need_program


def test_the_java_example_gets_a_seg_and_an_sr(server, study, tmp_path):
    for program in ("javac", "protoc", "grpc_java_plugin"):
        need_program(program)
    image = enhanced(head(study, "flair", title="FLAIR"))  # larger than one chunk
    command = [ROOT / "docs/examples/java/run.sh", server.address, save([image], tmp_path / "in")]
    done = subprocess.run([*command, tmp_path], capture_output=True, text=True, check=False)
    assert done.stdout.startswith("glioma\n{whole="), done.stderr
    seg, report = (decoded((tmp_path / name).read_bytes()) for name in ("seg.dcm", "sr.dcm"))
    assert evidence_of(report) == {image.SOPInstanceUID, seg.SOPInstanceUID}
