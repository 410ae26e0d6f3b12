"""The report in headless Chromium."""

import shutil

import pytest
from ansible_collections.accel.fleet.plugins.module_utils._cabling.judge import judge
from ansible_collections.accel.fleet.plugins.plugin_utils._accept.sheets import fabric_sheet
from ansible_collections.accel.fleet.plugins.plugin_utils._report import model, page

from tests.unit.accept.fabrics import swap, wiring
from tests.unit.health import fleets
from tests.unit.health.helpers import facts, node, xid

MARKUP = '</script><img src="picture.png" onerror="document.title=1"><b id="mine">{{ 7 * 7 }}</b>'


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("chromium is not on the path")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Open a snapshot's report. Any error in the page, and any request but for the file, fails the test."""
    file, requests, errors, tabs = tmp_path / "report.html", [], [], []

    def open_report(snapshot, scheme="light", width=1360):
        file.write_text(page.render(model.build(snapshot)), encoding="utf-8")
        tab = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 900}, offline=True)
        tabs.append(tab)
        tab.set_default_timeout(120_000)
        tab.on("request", lambda request: requests.append(request.url.partition("#")[0]))
        tab.on("pageerror", lambda error: errors.append(str(error)))
        tab.on("console", lambda message: errors.append(message.text))
        tab.goto(file.as_uri())
        return tab

    yield open_report
    for tab in tabs:
        tab.close()
    assert (errors, set(requests)) == ([], {file.as_uri()})


def cells(tab):
    return tab.locator("#grid .cell").evaluate_all("cells => cells.map((cell) => cell.title)")


def test_three_nodes(opened, tmp_path):
    tab = opened(fleets.fleet(tmp_path, 3))
    assert cells(tab) == ["gpu-0001: failed, still takes work", "gpu-0002: degraded", "gpu-0003: healthy"]
    assert tab.inner_text("h1") == "2 of 3 nodes need attention"
    assert "remapped_row_failure: Yes" in tab.inner_text("#detail")
    assert tab.locator("[data-address='0000:18:00.0'] .part.failed").count() == 1
    tab.click("#grid .degraded")
    assert (tab.locator("[data-address]").count(), tab.locator(".topology .switch").count()) == (16, 8)
    assert tab.locator(".topology text", has_text="NUMA").count() == 2
    assert "200 Gb/s" in tab.locator("g[data-address]", has=tab.locator(".part.degraded")).text_content()
    assert "vm.swappiness" in tab.inner_text("#pending")


def test_search_and_filters_among_a_thousand(opened, tmp_path):
    tab = opened(fleets.fleet(tmp_path, 1000, validated=False))
    assert len(cells(tab)) == 1000
    assert tab.locator("#grid .cell b").all_inner_texts() == [f"gpu-000{number}" for number in (1, 6, 4, 3, 2, 5)]
    tab.fill("#search", "XID 79")
    assert cells(tab) == ["gpu-0006: failed, still takes work"]
    tab.fill("#search", "nothing like it")
    assert (cells(tab), tab.inner_text("#detail")) == ([], "")
    tab.fill("#search", "")
    tab.click("#states .unreachable")
    tab.click("#states [data-key=unlike]")
    assert cells(tab) == ["gpu-0004: unreachable", "gpu-0002: degraded", "gpu-0005: healthy"]


def test_the_model_filter(opened):
    tab = opened(fleets.snapshot({}, [node("a"), node("b", labels={"nvidia.com/gpu.product": "NVIDIA-L4"})]))
    tab.select_option("#model", "l4")
    assert cells(tab) == ["b: healthy"]


def test_every_simulated_bandwidth_says_so(opened, tmp_path):
    tab = opened(fleets.fleet(tmp_path, 8))
    captions = tab.locator("figcaption").all_inner_texts()
    assert len(captions) == 4
    assert all("simulated" in caption for caption in captions)
    assert tab.locator("figure rect.degraded").count() >= 2
    assert "gpu-0002" in tab.locator("figure", has_text="Between pairs").locator("p").inner_text()
    text = tab.text_content("main").replace(", GB/ssimulated", "")
    assert text.count("GB/s") == text.count("GB/s (simulated)") > 20


def test_markup_stays_text(opened, tmp_path):
    odd = fleets.host(tmp_path, "a", machine=facts("a", product=MARKUP), log=xid(79, MARKUP), pending=[MARKUP])
    snapshot = fleets.snapshot({MARKUP: odd}, [node("a")])
    table = {"title": MARKUP, "columns": [MARKUP, "Use"], "rows": [[MARKUP, {"used": 3, "of": 8}]] * 30}
    snapshot["clusters"]["training"]["sections"] = [{"title": MARKUP, "tables": [table]}]
    tab = opened(snapshot)
    assert tab.locator("img, #mine").count() == 0
    for part in ("#grid", "#detail code", "#pending", "#clusters td"):
        assert MARKUP in tab.text_content(part)
    assert tab.inner_text("#clusters").count("3 of 8") == 25
    tab.click("text=and 5 more")
    assert tab.inner_text("#clusters").count("3 of 8") == 30


def test_the_fabric_marks_its_faults_and_a_switchs_name_stays_text(opened, tmp_path):
    wired = swap(wiring(), ("gpu-0", 1), ("gpu-0", 3))
    cables = [
        {"host": host, "port": f"mlx5_{rail}:1", "rail": rail, "switch": leaf}
        | {"switch_name": leaf + MARKUP, "switch_port": MARKUP}
        for (host, rail), leaf in wired.items()
    ]
    verdict, snapshot = judge(cables), fleets.fleet(tmp_path, 3, validated=False)
    found = {"cables": cables, "groups": verdict.groups, "findings": verdict.findings, "unknown": {MARKUP: MARKUP}}
    sheet = {**fabric_sheet(verdict.findings), "name": MARKUP, "serial": MARKUP}
    taken = {"taken": snapshot["taken"]}
    tab = opened({**snapshot, "cabling": {**found, **taken}, "acceptance": {"sheets": [sheet], **taken}})
    tab.click("#acceptance summary")
    tab.wait_for_selector("#acceptance td")
    assert (tab.locator("#fabric .cable").count(), tab.locator("#fabric .cable.fault").count()) == (16, 2)
    for part in ("#acceptance summary", "#acceptance table", "#fabric svg", "#fabric p"):
        assert MARKUP in tab.text_content(part)
    assert tab.locator("img, #mine").count() == 0


def test_themes_and_a_narrow_window(opened, tmp_path):
    def brightness(tab):
        return int(tab.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0])

    snapshot = fleets.fleet(tmp_path, 3)
    light, dark = opened(snapshot, width=400), opened(snapshot, "dark")
    assert brightness(dark) < 50 < 200 < brightness(light)
    assert light.evaluate("document.documentElement.scrollWidth") <= 400
    dark.click("#theme")
    assert brightness(dark) == brightness(light)


def test_repairs_with_the_time_out_of_service_and_a_part_that_has_failed_in_two_nodes(opened, tmp_path):
    tab = opened(fleets.with_repairs(fleets.fleet(tmp_path, 3), MARKUP))
    assert "reset, then reboot; repaired; 3 h out of service" in tab.inner_text("#detail")
    assert "Repairs: 2 nodes, 6 h out of service" in tab.inner_text("#repairs")
    assert "165001\t2\t6 h\tgpu-0001, module 7; then gpu-0003, module 7" in tab.inner_text("#repairs")
    assert MARKUP in tab.inner_text("#repairs")
    tab.fill("#search", "165001")
    assert len(cells(tab)) == 2
