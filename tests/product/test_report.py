"""The HTML page in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

from support import SMALL, cli, needs, options, summary

from pdfscan.pdfsets.lhapdf_read import read_set

PROBE = """<script>addEventListener("load", () => { document.title = JSON.stringify({
  images: [...document.images].map(image => image.naturalWidth),
  broken: [...document.querySelectorAll("nav a")].filter(a => !document.querySelector(a.hash)).length,
  outside: performance.getEntriesByType("resource").length,
  overflow: document.documentElement.scrollWidth - innerWidth,
  sections: [...document.querySelectorAll("h2")].map(heading => heading.id),
  scripts: document.scripts.length,
  scans: [...document.querySelectorAll("#scans tr")].map(row => row.cells[0].textContent),
  text: document.body.innerText,
}) })</script>"""
FLAGS = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
FLAGS += "--disable-component-update --disable-sync"


def in_browser(page, tmp_path, width):
    browser = needs(shutil.which("chromium") or shutil.which("google-chrome"), "Chromium")
    (copy := tmp_path / "probe.html").write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    command = [
        browser,
        *FLAGS.split(),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    command += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    done = subprocess.run(
        [*command, f"--window-size={width},900", "--dump-dom", copy.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    return json.loads(html.unescape(re.search(r"<title>(.*?)</title>", done.stdout, re.DOTALL)[1]))


def test_the_page_is_complete_and_self_contained(default_run, tmp_path):
    page = in_browser(default_run / "report.html", tmp_path, 600)
    assert len(page["images"]) >= 14 and min(page["images"]) > 300
    assert (page["broken"], page["outside"]) == (0, 0) and page["overflow"] <= 0
    assert page["scans"][1:] == ["gluon", "strange", "d_over_u", "rs"]
    assert page["sections"][:3] == ["lm-scan", "hessian", "sample"] and page["sections"][-1] == "stages"
    for words in (
        "P = 100, 90% CL",
        "CMS jets 8 TeV",
        "S-ACOT-chi",
        f"{summary(default_run, 'sample')['best_fit']['chi2']:.1f}",
        "default_meta",
    ):
        assert words in page["text"]


def test_users_text_stays_text(run_copy, tmp_path):
    name = "=<script>alert(1)</script> ../$\\bad{ '\"\n: #"
    settings = {
        "name": name,
        "observables": {name: {"pdf": "u", "x": 0.2, "q": 5, "label": name}},
        "lm_scan.observables": [name],
        "hessian.step": 5,
    }
    cli("run", SMALL, "--run-dir", run_copy, *options(settings))
    page = in_browser(run_copy / "report.html", tmp_path, 1200)
    assert page["scripts"] == 1 and page["scans"][1:] == [name]
    assert (run_copy / "lm-scan/current/scans.csv").read_text().splitlines()[1].startswith("\"'=<script>")
    assert (
        " ".join(name.split())
        in read_set(run_copy / "hessian/current" / summary(run_copy, "hessian")["set"]).info["SetDesc"]
    )
