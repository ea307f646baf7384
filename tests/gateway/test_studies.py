"""A study's way through the gateway."""

import time

from pydicom import uid

from tests.dicom.results import evidence_of, summary_of
from tests.gateway.parts import Gateway, running_pacs
from tests.support import eventually


def uids(*instances):
    return {instance.SOPInstanceUID for instance in instances}


def test_a_late_series_is_analyzed_with_the_whole_study_and_nothing_else_makes_a_report(
    gateway, pacs, slab
):
    t1c, flair = slab("t1c"), slab("flair", number=2)
    with gateway() as running:
        assert set(running.send(t1c)) == {0}
        running.reaches("done")
        for no_news in (t1c, pacs.received, slab("t2", number=3, ImageType=["ADC"])):
            assert set(running.send(no_news)) == {0}
            running.reaches("done")
        assert pacs.modalities == ["SEG", "SR"]
        assert running.metric("instances_total", outcome="own_result") == 2
        assert running.instances() == 14
        running.send(flair)
        running.reaches("done")
        _, first, seg, second = pacs.received
        assert evidence_of(second) == uids(*t1c, *flair, seg)
        assert evidence_of(second, "PredecessorDocumentsSequence") == uids(first)
        running.command_line("retry", "2.25.1")
        eventually(lambda: len(pacs.received) == 6)
        assert uids(*pacs.received[4:]) == uids(seg, second)
    assert not [line for line in running.log if "2.25." in line or "SIM" in line]


def test_a_study_waits_until_it_has_been_quiet(gateway, pacs, slab):
    with gateway("--quiet-seconds=2") as running:
        running.send(slab("t1c"))
        time.sleep(1)
        running.send(slab("flair", number=2))
        running.reaches("done")
    assert pacs.modalities == ["SEG", "SR"]
    assert len(evidence_of(pacs.received[1])) == 15


def test_what_was_acknowledged_survives_a_crash_and_waits_for_the_rest(gateway, pacs, slab):
    instances = slab("t1c")
    with gateway("--quiet-seconds=0.5") as running:
        association = running.associate(instances)
        assert [association.send_c_store(one).Status for one in instances[:4]] == [0] * 4
        running.crash_and_restart()
        time.sleep(1.5)
        assert running.phases() == {"2.25.1": "waiting"}
        running.send(instances[4:])
        running.reaches("done")
    seg, report = pacs.received
    assert evidence_of(report) == uids(*instances, seg)


def test_a_series_that_comes_after_the_rest_has_expired_is_never_analyzed_alone(
    gateway, pacs, slab
):
    t1c, flair = slab("t1c"), slab("flair", number=2)
    with gateway("--keep-hours=0") as running:
        running.send(t1c)
        running.reaches("expired")
        assert running.instances() == 0
        running.send(flair)
        running.reaches("set_aside")
        assert "Send the whole study again" in running.status()[0]["reason"]
        running.command_line("retry")
        eventually(lambda: running.metric("studies_total", outcome="set_aside") == 2)
        assert len(pacs.received) == 2
        running.send(t1c)
        running.reaches("expired")
    assert evidence_of(pacs.received[3]) == uids(*t1c, *flair, pacs.received[2])
    assert evidence_of(pacs.received[3], "PredecessorDocumentsSequence") == uids(pacs.received[1])


def test_what_cannot_be_analyzed_is_set_aside_with_its_reason_and_expires(gateway, pacs, slab):
    ct = slab("t1c", study="2.25.2", Modality="CT", SOPClassUID=uid.CTImageStorage)
    with gateway() as running:
        running.send(slab("t2", SeriesDescription="DWI") + ct)
        running.reaches("set_aside")
        running.reaches("set_aside", "2.25.2")
        reasons = {record["study_uid"]: record["reason"] for record in running.status()}
        assert "Series 1 is a diffusion scan" in reasons["2.25.1"]
        assert "Series 1 is CT" in running.command_line("status")
        assert running.metric("studies_total", outcome="set_aside") == 2
    (report,) = pacs.received
    assert summary_of(report)["Neoplasm"] == "Not Attempted"
    assert reasons["2.25.1"] in summary_of(report)["Conclusion"]
    with gateway("--keep-set-aside-hours=0") as running:
        eventually(lambda: running.phases() == {"2.25.1": "expired"})
        assert running.instances() == 0


def test_a_full_spool_refuses_and_evicts_only_what_is_finished(gateway, pacs, slab):
    first, second = slab("t1c"), slab("t1c", study="2.25.2")
    pacs.status = 0xA700
    with gateway("--spool-gb=0.00025", "--attempts=1") as running:  # room for 10 instances
        running.send(first)
        eventually(lambda: running.metric("failures_total", step="deliver"))
        assert running.send(second) == [0] * 3 + [0xA700] * 4
        assert running.instances() == 10
        pacs.status = 0
        running.reaches("done")
        assert set(running.send(second)) == {0}
        running.reaches("done", "2.25.2")
        assert (running.phases()["2.25.1"], running.instances()) == ("expired", 7)
    assert pacs.modalities == ["SEG", "SR"] * 2


def test_results_that_the_pacs_refuses_are_set_aside_until_a_retry(gateway, pacs, slab):
    pacs.status = 0xC000
    with gateway("--attempts=2") as running:
        running.send(slab("t1c"))
        running.reaches("set_aside")
        assert "refuses the SEG with 0xC000" in running.status()[0]["reason"]
        pacs.status = 0
        running.command_line("retry")
        running.reaches("done")
    assert pacs.modalities == ["SEG", "SR"]
    assert "PredecessorDocumentsSequence" not in pacs.received[1]


def test_with_a_private_server_a_pacs_that_takes_no_seg_still_gets_the_report(slab, tmp_path):
    with (
        running_pacs([uid.Comprehensive3DSRStorage]) as pacs,
        Gateway(tmp_path / "spool", "--to", pacs.address, "--attempts=1") as running,
    ):
        running.send(slab("t1c"))
        running.reaches("set_aside")
        assert "does not take Segmentation Storage" in running.status()[0]["reason"]
    assert pacs.modalities == ["SR"]
