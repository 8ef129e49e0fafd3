"""Run the examples of the README and of docs/.

A block whose first line is a comment with a file name is saved as that file. Make targets are only looked up.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, SMALL, STAGES, cli, needs_downloads, options

from pdfscan.config import load_config

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_the_examples_work(page, default_run, tmp_path):
    if re.search("grids/|CT18NNLO,", page.read_text()):
        needs_downloads("paper", "any-form")
    shutil.copytree(
        default_run,
        tmp_path / "runs/default",
        symlinks=True,
        copy_function=lambda old, new: Path(new).hardlink_to(old),
        ignore=shutil.ignore_patterns(".*"),
    )
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, text in BLOCK.findall(page.read_text()):
        if language in ("yaml", "csv") or re.match(r"# \S+\.py\n", text):
            (path := tmp_path / text.split()[1]).write_text(text)
            assert language != "yaml" or load_config(path)
            continue
        script = re.sub(r"(?m)^make ", f"make --dry-run -C '{ROOT}' ", text)
        command = {"sh": ["bash", "-e", "-c", script], "python": [sys.executable, "-c", text]}[language]
        done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, f"{text}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                anchor
            )


def test_the_readme_lists_every_page():
    index = (ROOT / "README.md").read_text()
    assert not [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in index]


EVERY_ANALYSIS = {
    "observables.z": {
        "process": "z",
        "sqrt_s": 13000,
        "variable": "rapidity",
        "edges": [0, 1, 2],
        "mass": [66, 116],
    },
    "lm_scan.bands": {"flavours": "u", "points": 2, "x_min": 0.1, "x_max": 0.5, "ends_of": "up"},
    "lm_scan.ratio_map": {"flavours": "u", "x": [0.1, 0.5]},
    "lm_scan.removal": "up",
    "lm_scan.contours": [["up", "d_over_u"]],
    "lm_scan.contour_rays": 4,
    "lm_scan.sensitivities": {"flavours": "u", "points": 2},
    "lm_scan.correlations": [["up", "d_over_u"]],
    "lm_scan.spectra": [["z", "NMC_NC_NOTFIXED_EM-F2"]],
    "lm_scan.export": "up",
}
#: Mappings whose own keys are names or numbers that differ from run to run.
BY_NAME = {
    "bands", "curves", "datasets", "ends", "files", "inputs", "kinematics", "not_compared", "observables",
    "outputs", "parameters", "removal", "scans", "shapes", "sources", "width_lost_at_q", "without",
}  # fmt: skip


def _keys(value, parent=""):
    """The keys at all depths of a JSON value. A manifest's settings are left to the page on the configuration."""
    if isinstance(value, list):
        return {key for item in value for key in _keys(item)}
    if not isinstance(value, dict) or parent == "settings":
        return set()
    if parent in BY_NAME:
        return _keys(list(value.values()))
    return set(value).union(*(_keys(item, key) for key, item in value.items()))


def _words_of(path, chosen):
    """The name of an output file as the manual writes it, and its keys or columns other than the ``chosen`` names."""
    name = re.sub(r"(?<=[_-])\d+(?=\.)", "N", re.sub(r"_(up|d_over_u)\.", "_NAME.", path.name))
    manifest = path.with_name("manifest.json")
    is_result = path.suffix == ".json" or (manifest.exists() and f'"{path.name}"' in manifest.read_text())
    if path.with_suffix(".png").exists() and not is_result:  # A figure, or the table of its numbers.
        return {re.sub(r"^(data|nuisance_of)_.*", r"\1_SET", name.rpartition(".")[0]) + ".png"}
    words = {name}
    if path.suffix == ".json":
        words |= _keys(json.loads(path.read_text()), path.stem)
    if path.suffix == ".csv":
        words |= set(next(csv.reader(path.read_text().splitlines()))) - chosen
    return words


def test_every_output_file_key_and_column_is_documented(run_copy, default_run, tmp_path):
    """Of a small run with every analysis, of the other commands, and of the forms that ``default`` explores."""
    arguments = [SMALL, "--run-dir", run_copy, *options(EVERY_ANALYSIS)]
    cli("lm-scan", *arguments)
    cli("impact", run_copy, run_copy, "--out", tmp_path / "impact")
    cli("scan", *arguments, "up", "--json", tmp_path / "scan.json")
    cli("predict", *arguments, "--pdf", run_copy, "--json", tmp_path / "predict.json")
    cli("data", SMALL, "--json", tmp_path / "data.json")

    fit = json.loads((run_copy / "sample/current/summary.json").read_text())["best_fit"]
    chosen = {*fit["parameters"], *fit["datasets"], "up", "d_over_u", ""}
    folders = [run_copy / stage / "current" for stage in STAGES]
    folders += [default_run / "meta-combine/current", tmp_path / "impact"]
    found = {
        path: _words_of(path, chosen) for folder in folders for path in folder.iterdir() if path.is_file()
    }
    found |= {path: _keys(json.loads(path.read_text())) for path in tmp_path.glob("*.json")}
    assert {"l2_sensitivity", "reduction_factor", "stretch", "shared_with"} <= set().union(*found.values())

    documented = set(re.findall(r"`([^`]+)`", (ROOT / "docs/outputs.md").read_text()))
    assert not {str(path): missing for path, words in found.items() if (missing := words - documented)}
