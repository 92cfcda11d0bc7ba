"""Walks through the UI in Chromium. The `page` fixture fails on any console error."""

import itertools
import re

from playwright.sync_api import expect

from tests.support import otlp
from tests.support.model_servers import OpenAIServer
from tests.support.scoring import claims
from tests.support.ui import started
from tests.web import sample
from tracegrade import evaluation

expect.set_options(timeout=90_000)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def test_from_a_new_dataset_to_the_claims_of_a_judged_row(page, tmp_path):
    sample.copy_app(tmp_path)
    with (
        OpenAIServer(lambda call: claims("supported", "contradicted")) as judge,
        started(tmp_path, env=judge.env) as ui,
    ):
        page.goto(ui.url)
        follow(page, "Datasets")
        page.get_by_label("Name").fill("myFactsQaDataset")
        page.get_by_label("Target").fill("qaFlow")
        press(page, "Create dataset")
        for count, case in enumerate(sample.CASES[:3], 1):
            page.get_by_label("Input").fill(case["input"])
            page.get_by_label("Reference").fill(case["reference"])
            press(page, "Add example")
            expect(page.locator("tbody tr")).to_have_count(count)

        follow(page, "Run evaluation…")
        page.get_by_label("faithfulness").check()
        page.get_by_role("combobox", name="Judge").fill("openai/judge")
        press(page, "Start run")
        expect(page.get_by_role("progressbar")).to_be_visible()
        expect(page.locator(".heading .chip")).to_have_text("finished")
        card = page.locator(".metric", has_text="faithfulness")
        expect(card).to_contain_text(re.compile(r"0\.500 \[.*3 scored.*0 errors.*0 skipped", re.S))

        follow(page, "Row 1")
        expect(page.locator("main")).to_contain_text(sample.CASES[0]["input"])
        expect(page.locator(".claims li")).to_contain_text(["supported", "contradicted"])
        page.get_by_label("Note").fill("agreed")
        press(page, "✗ Fail")
        expect(page.locator(".score")).to_contain_text("agreed")
        follow(page, "Trace")
        expect(page.locator(".tree a")).to_contain_text(["qaFlow", "notes", "keepReviewed", "chat"])
        expect(page.locator(".score")).to_have_count(4)


def test_a_schema_error_stands_beside_its_field_and_loses_nothing(page, ui):
    evaluation.create_dataset("typed", [{"input": "007"}], target="qaFlow", store=ui.store)
    page.goto(f"{ui.url}/datasets/typed")
    follow(page, "Edit")
    page.get_by_label("Reference").fill('{"grams": 20}')
    press(page, "Save")
    expect(page.locator("[name=reference] + .fault")).to_contain_text("valid string")
    page.get_by_label("Save it regardless").check()
    press(page, "Save")
    expect(page.locator("td .fault")).to_contain_text("valid string")
    (example,) = evaluation.load_dataset("typed", store=ui.store).examples
    assert (example.input, example.reference) == ("007", {"grams": 20})

    press(page, "Delete")
    expect(page.locator(".empty")).to_be_visible()
    follow(page, "Version 2")
    expect(page.locator("tbody")).to_contain_text("007")


def test_an_upload_is_read_whole_or_not_at_all(page, ui):
    def upload(name, text):
        file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        page.locator("[type=file]").set_input_files(file)
        press(page, "Upload")

    evaluation.create_dataset("uploaded", store=ui.store)
    page.goto(f"{ui.url}/datasets/uploaded")
    upload("mine.jsonl", '{"input": "a"}\n{"input": ')
    expect(page.locator(".fault")).to_contain_text(re.compile(r"mine\.jsonl.*line 2"))
    upload("mine.csv", "\ufeffInput;Reference\r\nrye;rest\r\nsalt;20 g\r\n")
    expect(page.locator("tbody tr")).to_contain_text(["rye", "salt"])
    press(page, "Delete dataset")
    expect(page.locator(".notice")).to_have_text("Deleted uploaded.")


def test_filtered_traces_go_into_a_dataset_in_one_step(page, ui):
    page.goto(f"{ui.url}/traces")
    page.get_by_label("Session").fill("s-1")
    press(page, "Apply")
    expect(page).to_have_url(f"{ui.url}/traces?session=s-1&order=newest")
    page.get_by_label("Select all").check()
    page.get_by_label("Dataset").fill("fromTraces")
    page.get_by_label("Output as reference").check()
    press(page, "Add selected to dataset")
    expect(page.locator(".notice")).to_contain_text("added 4")
    first = evaluation.load_dataset("fromTraces", store=ui.store).examples[0]
    assert (first.reference, first.trace_ids) == (
        sample.CASES[4]["reference"],
        [otlp.trace_hex(104)],
    )


def test_a_list_of_traces_that_lie_far_apart_fills_in_their_text_afterwards(page, tmp_path):
    slow = [sample.rag_trace(n, f"question {n}", sample.MARKUP, at_ms=n * 1e4) for n in range(1, 6)]
    between = [otlp.span(9, n, parent=int(n > 1), at_ms=25_000) for n in range(1, 70_000)]
    sample.send(tmp_path / ".tracegrade", [*itertools.chain(*slow), *between])
    with started(tmp_path) as ui:
        assert "question 5" not in ui.get("/traces", flow="qaFlow").text
        page.goto(f"{ui.url}/traces?flow=qaFlow")
        first = page.locator("tbody tr").first.locator(".brief")
        expect(first).to_have_text(["question 5", sample.MARKUP])


def test_a_comparison_shows_flipped_rows_with_a_diff(page, ui):
    page.goto(f"{ui.url}/evaluate")
    press(page, "Compare base with new")
    expect(page.locator("tr", has_text="token_f1").first).to_contain_text("worse")
    expect(page.locator(".flip ins", has_text="oven").first).to_be_visible()


def test_the_console_runs_charts_and_downloads(page, ui):
    page.goto(f"{ui.url}/sql")
    page.locator(".links a").first.click()
    expect(page.locator(".answer")).to_contain_text("gpt-4o-mini")
    page.get_by_label("Query").fill("SELECT status, count(*) FROM traces GROUP BY 1 ORDER BY 1")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".chart rect.s0")).to_have_count(2)
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.path().read_text().splitlines()[1:] == ["error,12", "unset,110"]


def test_the_tree_works_by_keyboard(page, ui):
    page.goto(f"{ui.url}/traces/{otlp.trace_hex(sample.PERSIAN_TRACE)}")
    while not page.evaluate("'span' in document.activeElement.dataset"):
        page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#span .documents")).to_contain_text(sample.PERSIAN[1])
    page.keyboard.press("End")
    reply = page.locator("#span .assistant .value")
    expect(reply).to_have_css("direction", "rtl")
    page.reload()
    expect(reply).to_be_visible()


def test_markup_in_a_trace_stays_text_on_every_page(page, ui):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    trace = f"/traces/{otlp.trace_hex(sample.MARKUP_TRACE)}"
    for path in (
        *("/", "/?by=label", "/traces?order=oldest", trace, f"{trace}/row"),
        *("/sessions?until=2026-09-21T14:14", "/evaluate/after", "/evaluate/after/rows/1"),
        *("/evaluate/compare?base=before&new=after", "/sql?q=SELECT DISTINCT label FROM traces"),
    ):
        page.goto(ui.url + path)
        expect(page.locator("body")).to_contain_text("<img src=")
        expect(page.locator("img[onerror]")).to_have_count(0)
    assert all(url.startswith(ui.url) and not url.endswith("none.png") for url in asked)
