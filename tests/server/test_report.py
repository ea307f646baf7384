import pytest

from tests.methods.scans import thick_input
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


@pytest.mark.parametrize(
    ("method", "names"),
    [("network", {"tumor"}), ("tissue", {"CSF", "gray matter", "white matter", "tumor"})],
)
def test_the_report_draws_a_histogram_of_each_part(client, study, page, method, names):
    case = [thick_input(study, sequence) for sequence in ("t1", "flair")]
    answer = client.segment(case, method=method, outputs=["report"])
    page.set_content(answer.outputs[0].content.decode())
    plot = page.locator("#histogram").bounding_box()
    shapes = {shape.text_content(): shape for shape in page.locator("#histogram polygon").all()}
    assert shapes.keys() == names
    tallest = max(shape.bounding_box()["height"] for shape in shapes.values())
    assert plot["height"] / 2 < tallest < plot["height"]
    assert ("does not detect CSF leaks" in page.inner_text("body")) == (method == "tissue")
