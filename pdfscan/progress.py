"""Progress bars, shown on a terminal once work has lasted a second."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    return tqdm(items, desc=label, delay=1, leave=False, disable=None)
