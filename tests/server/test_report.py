import pytest

from tests.support import need_module, need_program


@pytest.fixture(scope="module")
def page():
    need_module("playwright")
    from playwright.sync_api import sync_playwright  # noqa: PLC0415

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=need_program("chromium"), args=quiet)
        yield browser.new_page()
        browser.close()


def test_the_report_stands_alone_and_its_slider_moves(client, study_folder, page, tmp_path):
    answer = client.segment(study_folder / "simulated_flair.nii.gz", outputs=["report"])
    path = tmp_path / "report.html"
    path.write_bytes(answer.outputs[0].content)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto(path.as_uri())
    text = page.inner_text("body")
    assert f"{answer.measurements.volumes_ml['whole']:.1f} mL" in text
    for words in ("not measured: needs T1c", "research use", "3 tumor types", "left"):
        assert words in text
    assert answer.info.model_version in text
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    before = page.get_attribute("#stack img", "src")
    page.press("#slice", "ArrowRight")
    assert page.get_attribute("#stack img", "src") != before
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert not errors
