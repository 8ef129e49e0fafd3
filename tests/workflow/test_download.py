"""``pdfscan download`` against a server on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import cli, needs_file

GRID, FACTORS = "grids/CMS_2JET_7TEV.pineappl.lz4", "kfactors/CF_QCD_CMS_2JET_7TEV.dat"
ARGUMENTS = ["any-form", "--set", "sample.sets=[FantoPI_8108]"]


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Yields the faults to serve, by file, and the list of requests."""
    faults, requests = {}, []
    files = {name: needs_file(name) for name in (GRID, FACTORS, "lhapdf/FantoPI_8108.tar.gz")}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.lstrip("/")
            requests.append(name)
            content = files[name].read_bytes()
            if faults.get(name) == "busy twice" and requests.count(name) < 3:
                return self.send_error(503)
            self.send_response(404 if faults.get(name) == "absent" else 200)
            if faults.get(name) != "silent cut":
                self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            half = content[: len(content) // 2]
            self.wfile.write(
                {"cut": half, "silent cut": half, "wrong": content[::-1], "absent": b""}.get(
                    faults.get(name), content
                )
            )
            return None

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("PDFSCAN_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("PDFSCAN_CACHE", str(tmp_path))
        monkeypatch.delenv("PDFSCAN_DATA_PATH")
        monkeypatch.setattr("pdfscan.workflow.download._PAUSES", (0, 0))
        yield faults, requests
        server.shutdown()


def fetched(cache):
    return sorted(
        path.relative_to(cache / "data").as_posix() for path in (cache / "data").rglob("*") if path.is_file()
    )


def test_other_commands_name_the_files_and_download_fetches_them_once(mirror, tmp_path):
    error = cli("run", *ARGUMENTS, "--run-dir", tmp_path / "run", status=2)
    assert (
        GRID in error
        and FACTORS in error
        and "FantoPI_8108" in error
        and "run 'pdfscan download any-form" in error
        and not mirror[1]
    )
    assert "fetched 3 files" in cli("download", *ARGUMENTS)
    assert "all files are present" in cli("download", *ARGUMENTS) and len(mirror[1]) == 3
    (tmp_path / "data" / FACTORS).write_text("damaged")
    assert "fetched 1 files" in cli("download", *ARGUMENTS)


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        (GRID, "cut", "could not fetch"),
        (GRID, "wrong", "SHA-256 is not the catalogue's"),
        (FACTORS, "absent", "404"),
        ("lhapdf/FantoPI_8108.tar.gz", "silent cut", "damaged archive"),
    ],
)
def test_a_bad_transfer_leaves_no_file(mirror, tmp_path, name, fault, message):
    mirror[0][name] = fault
    assert message in cli("download", *ARGUMENTS, status=1)
    assert len(fetched(tmp_path)) == 2 and name not in fetched(tmp_path)
    assert mirror[1].count(name) == (1 if fault == "absent" else 3)
    mirror[0].clear()
    assert "fetched 1 files" in cli("download", *ARGUMENTS)


def test_a_busy_server_is_asked_again_and_others_can_read_the_files(mirror, tmp_path):
    mirror[0][GRID] = "busy twice"
    assert "fetched 3 files" in cli("download", *ARGUMENTS)
    (ordinary := tmp_path / "ordinary").touch()
    assert {(tmp_path / "data" / name).stat().st_mode for name in fetched(tmp_path)} == {
        ordinary.stat().st_mode
    }
