"""Open a stored fit without building again what an earlier command has built.

Reading the data, loading the FK tables and whitening them takes longer than a scan. So the results, such as the exact
likelihood, are kept in the cache as snapshots, and the data sets are read only if something else asks for them.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache

from pdfscan.artifacts import Artifact, Run
from pdfscan.config import Config
from pdfscan.config.build.model import build_model, model_without_data
from pdfscan.errors import StageError
from pdfscan.model import DataSet, FitModel
from pdfscan.storage import cache_folder, digest
from pdfscan.workflow.pipeline import Pipeline
from pdfscan.workflow.snapshots import Kept, kept


class _DeferredDataSets(Mapping[str, DataSet]):
    """Data sets whose ``names`` are known at once. All are built when one is first used."""

    def __init__(self, names: list[str], build: Callable[[], FitModel]) -> None:
        self._names, self._build = names, cache(build)

    def __getitem__(self, name: str) -> DataSet:
        return self._build().datasets[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class PreparedFit:
    """The fit in the current results ``inputs`` of some stages, with further ``weights`` on its data sets.

    A snapshot is named after the identities of those results, which hold the hashes of all settings and files. So it
    is current for exactly as long as they are.
    """

    def __init__(
        self, config: Config, inputs: Mapping[str, Artifact], weights: Mapping[str, float] | None
    ) -> None:
        self._config, self._inputs, self._weights = config, inputs, dict(weights or {})
        self._run = Run(inputs["sample"].folder.parents[1])
        if not (cache_folder() / self._run.note).exists():  # The run is a copy, or has been moved.
            self._run.make_known()
        #: The same as ``build_model`` gives.
        self.model = replace(
            model_without_data(config), datasets=_DeferredDataSets(list(config.datasets), self._whole_model)
        )

    def _whole_model(self) -> FitModel:
        """The data may be read long after the fit was opened, so their files are checked again."""
        files = Pipeline(self._config, self._run, []).fingerprint("sample", {})
        if files != self._inputs["sample"].manifest["fingerprint"]:
            raise StageError(
                "an input file of the fit was changed while it was in use; run the command again"
            )
        model = build_model(self._config)
        files.require_unedited()
        return model

    def keep(self, name: str, build: Callable[[], Kept]) -> Kept:
        """For ``Surface``. The exact likelihood is by far the largest snapshot, and one serves with any surrogate."""
        train = self._inputs["train"].identity if "train" in self._inputs and name != "exact" else None
        return kept(
            f"{self._inputs['sample'].snapshots}{digest([name, train, self._weights])[:16]}.bin", build
        )
