"""Fetch public input files. This is the only part of pdfscan that touches the network."""

import os
import time
from collections.abc import Sequence
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import pooch

from pdfscan.config.references import downloadable, find, named_files
from pdfscan.data.files import catalogue, download_folder
from pdfscan.errors import InputError, StageError
from pdfscan.pdfsets.lhapdf_read import read_set
from pdfscan.progress import progress
from pdfscan.sections import DataFile, SetName
from pdfscan.storage import file_digest, replacing
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.stage import STAGES

_LHAPDF_SERVER = "https://lhapdfsets.web.cern.ch/current"
#: A transfer has failed if the server sends nothing for so long.
_SECONDS_OF_SILENCE = 60
#: The seconds to wait before each further attempt at a file.
_PAUSES = (1.0, 4.0)
#: Once so many files have failed, the network is probably down, and the others get a single attempt.
_FAILURES_WORTH_RETRIES = 3


def _needed(name: str) -> bool:
    """Whether a file is missing, or is an earlier download that no longer has the catalogue's hash."""
    if (path := find(name)) is None:
        return True
    return (
        name in catalogue() and path == download_folder() / name and file_digest(path) != catalogue()[name][0]
    )


def _attempt(name: str, url: str, sha256: str | None, scratch: Path) -> None:
    """Transfer a file once, and check it. LHAPDF sets have no recorded hash, so the whole set is read instead."""
    try:
        pooch.HTTPDownloader(timeout=_SECONDS_OF_SILENCE)(url, scratch, None)
        if sha256 is None:
            read_set(scratch)
        elif file_digest(scratch) != sha256:
            raise StageError(f"{name}: could not fetch {url}: its SHA-256 is not the catalogue's")
    except InputError as error:
        raise StageError(f"{name}: {url} is not usable: {str(error).partition(': ')[2]}") from None
    except OSError as error:
        raise StageError(f"{name}: could not fetch {url}: {str(error)[:200]}") from error


def _is_final(error: StageError) -> bool:
    """Whether the server has answered that the request itself is at fault, as for a file that it does not have."""
    status = getattr(getattr(error.__cause__, "response", None), "status_code", 0)
    return 400 <= status < 500 and status not in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _fetch(name: str, pauses: Sequence[float]) -> None:
    """Download one file or PDF set, trying again after each of the ``pauses``.

    It gets its final name only once it is known to be complete.
    """
    if isinstance(name, DataFile):
        place, (sha256, url) = str(name), catalogue()[name]
    else:
        place, sha256, url = f"lhapdf/{name}.tar.gz", None, f"{_LHAPDF_SERVER}/{quote(name)}.tar.gz"
    if mirror := os.environ.get("PDFSCAN_MIRROR"):
        url = f"{mirror.rstrip('/')}/{quote(place)}"
    for pause in [*pauses, None]:
        try:
            with replacing(download_folder() / place) as scratch:
                _attempt(name, url, sha256, scratch)
            break
        except StageError as error:
            if pause is None or _is_final(error):
                raise
            time.sleep(pause)


def download_missing(pipeline: Pipeline, sets: Sequence[str]) -> int:
    """Fetch what the configuration names and lacks, and the LHAPDF ``sets``. Returns the number of files fetched.

    One failure does not stop the other downloads.
    """
    named = {name: place for stage in STAGES for place, name in named_files(pipeline.settings(stage))}
    named |= {SetName(name): "--pdf" for name in sets}
    missing = [name for name in named if _needed(name)]
    if own := [name for name in missing if not downloadable(name)]:
        raise InputError(
            f"{named[own[0]]}: '{own[0]}' was not found, and is not a public file that pdfscan knows"
        )
    failures: list[str] = []
    for name in progress(missing, "download"):
        try:
            _fetch(name, _PAUSES if len(failures) < _FAILURES_WORTH_RETRIES else ())
        except StageError as error:
            failures.append(str(error))
    if failures:
        raise StageError(
            f"{len(failures)} of {len(missing)} downloads failed; the others are kept. {failures[0]}"
        )
    return len(missing)
