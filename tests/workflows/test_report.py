"""The report as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from sklearn.datasets import load_iris

from mixmargin import workflows

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
HOSTILE = "<script>alert(1)</script><img src=x>$\\x$&amp;"
WIDTHS = (340, 1280)

# A report allows no script of its own, so a page that frames it does the measuring.
MEASURE = """<script>onload = () => { document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({ contentDocument: page, width }) => ({
    overflow: page.documentElement.scrollWidth - width,
    pictures: [...page.images].map(image => [image.naturalWidth > 0, image.width]),
    scripts: page.scripts.length,
    text: page.body.innerText,
  }))) }</script>"""


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder, iris = tmp_path_factory.mktemp("reports"), load_iris(as_frame=True)
    table = iris.data.rename(
        columns={"petal length (cm)": HOSTILE, "petal width (cm)": "花弁の幅" + "w" * 80}
    )
    table["kind"] = [("setosa", HOSTILE + "!", "_virginica")[kind] for kind in iris.target]
    results = {
        "cluster": workflows.cluster(table, k=3),
        "outliers": workflows.outliers(table, rate=0.05),
        "classify": workflows.classify(table, "kind"),
    }
    for name, result in results.items():
        result.write_report(folder / f"{name}.html")
    return folder, results


def test_a_report_needs_nothing_outside_itself(reports):
    folder, results = reports
    for name in results:
        page = (folder / f"{name}.html").read_text(encoding="utf-8")
        addresses = re.findall(r'(?:src|href)="([^"]{0,19})', page)
        assert set(addresses) == {"data:image/svg+xml;"}
        assert "<script" not in page


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_report_reads_well_wide_and_narrow_and_keeps_names_as_text(reports):
    folder, results = reports
    views = [(name, width) for name in results for width in WIDTHS]
    frames = "".join(f'<iframe src="{name}.html" width="{width}"></iframe>' for name, width in views)
    (folder / "measure.html").write_text(MEASURE + frames)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [CHROMIUM, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    dom = subprocess.run(
        [*command, (folder / "measure.html").as_uri()], capture_output=True, timeout=90
    ).stdout
    pages = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.decode(), re.DOTALL)[1]))

    for (name, width), page in zip(views, pages, strict=True):
        summary, lines = results[name].summary, [line for line in page["text"].splitlines() if line]
        assert page["overflow"] <= 0
        assert page["scripts"] == 0
        assert len(page["pictures"]) == len(summary.pictures())
        assert all(is_drawn and 250 < shown <= width for is_drawn, shown in page["pictures"])
        assert lines[1] == summary.finding
        assert HOSTILE in page["text"]
        assert "Yes, it converged" in page["text"]
        assert lines[-2].startswith(f"mixmargin.workflows.{name}(")
