"""A real study, through a real PACS."""

import pytest

from tests.dicom.results import errors_in, evidence_of, summary_of
from tests.dicom.scanner import decoded, encoded, files_in
from tests.gateway.orthanc import URL, Orthanc, own_network
from tests.gateway.parts import Gateway
from tests.support import eventually, running_server

SERVER = "127.0.0.1:50051"
BESIDE_ORTHANC = ("--port=11112", "--to=ORTHANC@127.0.0.1:4242")


@pytest.fixture
def network():
    with own_network():
        yield


@pytest.fixture(scope="module")
def images(data):
    return [
        file for name in ("t1c", "t2") for file in files_in(data("dicom") / "glioma-study" / name)
    ]


def assert_one_whole_answer(orthanc, images):
    seg, report = map(decoded, orthanc.results())
    assert len(orthanc.call("studies").json()) == 1
    assert orthanc.call("statistics").json()["CountInstances"] == len(images) + 2
    assert evidence_of(report) == {one.SOPInstanceUID for one in (seg, *map(decoded, images))}
    assert "PredecessorDocumentsSequence" not in report
    return report


def test_the_documented_set_up_brings_a_seg_and_an_sr_into_the_study(images, network, tmp_path):
    with Orthanc(tmp_path) as orthanc, Gateway(tmp_path / "spool", *BESIDE_ORTHANC):
        orthanc.upload(images)
        eventually(lambda: len(orthanc.results()) == 2, 120)
        report = assert_one_whole_answer(orthanc, images)
        assert summary_of(report)["Finding"] == "Glioma"
        assert summary_of(report)["Whole tumor volume"] > 10
        assert [error for one in orthanc.results() for error in errors_in(one, tmp_path)] == []


def test_killing_each_part_midway_loses_and_doubles_nothing(images, network, tmp_path):
    uid = decoded(images[0]).StudyInstanceUID
    options = (*BESIDE_ORTHANC, "--server", SERVER, "--quiet-seconds=2")
    with (
        Orthanc(tmp_path, LuaScripts=[]) as orthanc,
        Gateway(tmp_path / "spool", *options) as gateway,
    ):
        orthanc.upload(images)
        job = orthanc.forward()
        eventually(lambda: gateway.instances() > 20)
        gateway.crash_and_restart()
        assert orthanc.ends(job) == "Failure"

        held = gateway.instances()
        orthanc.forward()
        eventually(lambda: gateway.instances() > held + 20)
        orthanc.kill()
        assert gateway.instances() < len(images)
        orthanc.__enter__()

        with running_server("--port=50051") as server:
            assert orthanc.ends(orthanc.forward()) == "Success"
            eventually(lambda: server.metric("neuroserve_calls_in_flight"))
            server.process.kill()
            eventually(lambda: gateway.metric("failures_total", step="analyze"))
        orthanc.kill()

        with running_server("--port=50051"):
            gateway.reaches("delivering", uid)
            eventually(lambda: gateway.metric("failures_total", step="deliver"))
        gateway.crash_and_restart()
        orthanc.__enter__()
        gateway.reaches("done", uid)
        assert_one_whole_answer(orthanc, images)

        assert orthanc.ends(orthanc.forward()) == "Success"  # with the results, this time
        assert gateway.metric("instances_total", outcome="own_result") == 2
        assert (gateway.phases(), gateway.instances()) == ({uid: "done"}, len(images))


def test_dicomweb_pulls_a_study_stores_its_results_and_completes_a_late_series(
    slab, network, tmp_path
):
    t1c, flair = slab("t1c"), slab("flair", number=2)
    (password := tmp_path / "password").write_text("ai:sécret\r\n", "utf-16")
    options = ("--to", f"{URL}/dicom-web", "--keep-hours=0", "--attempts=1")
    users = {
        "AuthenticationEnabled": True,
        "RegisteredUsers": {"gateway": "secret", "ai": "sécret"},
    }
    with (
        Orthanc(tmp_path, LuaScripts=[], **users) as orthanc,
        Gateway(tmp_path / "spool", *options, "--dicomweb-auth-file", password) as gateway,
    ):
        orthanc.upload(encoded(t1c))
        gateway.command_line("pull", "2.25.1", "2.25.404")
        eventually(lambda: "one line of UTF-8" in "".join(gateway.log))
        password.write_text("ai:sécret\r\n", "utf-8-sig")
        gateway.reaches("expired")
        assert_one_whole_answer(orthanc, encoded(t1c))
        assert ["HTTP 404" in record["reason"] for record in gateway.status()] == [True]
        orthanc.upload(encoded(flair))
        gateway.send(flair)
        eventually(lambda: len(orthanc.results()) == 4)
        assert sorted(len(evidence_of(decoded(one))) for one in orthanc.results()[2:]) == [8, 15]
