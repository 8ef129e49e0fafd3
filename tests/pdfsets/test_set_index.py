"""The steps of docs/pdf-sets.md, by which a generator finds a written set by its number."""

import shutil

from support import oracle

from pdfscan.pdfsets.lhapdf_read import read_set


def test_lhapdf_loads_a_member_by_its_number(small_run, tmp_path):
    folder = shutil.copytree(small_run / "hessian/current/small_hessian", tmp_path / "small_hessian")
    index = read_set(folder, 0).info["SetIndex"]
    (tmp_path / "pdfsets.index").write_text(f"{index} small_hessian 1\n")
    found = oracle("lhapdf_by_number", {"folder": str(tmp_path), "number": index + 3}, "lhapdf")
    assert found == {"set": "small_hessian", "member": 3, "number": index + 3}
