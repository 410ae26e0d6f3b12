"""Make docs/images/report.png from a made-up fleet: PYTHONPATH=collections python -m tests.docs.picture"""

import shutil
import tempfile
from pathlib import Path

from ansible_collections.accel.fleet.plugins.plugin_utils._report import model, page
from playwright.sync_api import sync_playwright

from tests.lab import PROJECT
from tests.unit.health import fleets


def main():
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        report = Path(folder, "report.html")
        report.write_text(page.render(model.build(fleets.fleet(Path(folder), 6))), encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        tab = browser.new_page(viewport={"width": 1360, "height": 790}, offline=True)
        tab.goto(report.as_uri())
        tab.screenshot(path=PROJECT / "docs/images/report.png")


if __name__ == "__main__":
    main()
