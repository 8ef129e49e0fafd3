"""A remark on every figure that is drawn within a block, since figures travel without the page around them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

STAMP: ContextVar[str] = ContextVar("stamp", default="")


@contextmanager
def marking_pseudodata(used: bool) -> Iterator[None]:
    token = STAMP.set("with pseudo-data" * used)
    try:
        yield
    finally:
        STAMP.reset(token)
