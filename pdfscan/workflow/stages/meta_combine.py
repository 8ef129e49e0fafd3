"""The ``meta-combine`` stage: pool fits and LHAPDF sets, and reduce them to one set of symmetric directions."""

from pdfscan.analysis.combination_curves import combination_curves, sea_and_gluon
from pdfscan.analysis.results.ensemble import candidates_table, ensemble_warnings
from pdfscan.analysis.results.sets import CombinationSummary
from pdfscan.config.build.combination import Pooling, compared_sets
from pdfscan.pdfsets.combination import differences
from pdfscan.pdfsets.lhapdf_write import write_set
from pdfscan.report.tables_out import write_csv
from pdfscan.storage import save_json
from pdfscan.workflow.own_fits import OwnFits
from pdfscan.workflow.pipeline import Job


def run(job: Job) -> CombinationSummary:
    settings, folder, others = job.config.meta_combine, job.folder, compared_sets(job.config)
    own = OwnFits(job)
    pooling = Pooling(job.config, own.inputs())
    others = pooling.comparable(others)
    final, reduction = pooling.combined()
    outputs, counts, ensemble = [final], own.refit_counts(), None
    if settings.nuclear:
        refitted = own.inputs_with_refits(pooling.knots)
        final, reduction = pooling.combined_with_refits(refitted, settings.nuclear.target)
        outputs.append(final)
    for pdf_set in outputs:
        write_set(folder, pooling.as_written(pdf_set))
    for pdf_set in own.sets_to_write():
        write_set(folder / "models", pdf_set)
    if own.ensemble:
        ensemble = own.ensemble.summary(random=not settings.explore.picks_forms)
        write_csv(folder / "models.csv", candidates_table(own.candidates))
        write_csv(folder / "fits.csv", (fits := own.fits()).table())
        save_json(folder / "fits.json", fits)
        save_json(folder / "candidates.json", own.ensemble.curves())
    save_json(folder / "pdfs.json", combination_curves(outputs, pooling.sets, others, pooling.hadron))
    shares = sea_and_gluon(outputs, pooling.sets, others, pooling.hadron)
    save_json(folder / "sea_and_gluon.json", shares)
    return CombinationSummary(
        set_without_nuclear=outputs[0].name if settings.nuclear else None,
        nuclear=counts or None,
        set=final.name,
        hadron=pooling.written_hadron,
        inputs=pooling.described_inputs,
        reduction=reduction,
        momentum_fractions=shares.outputs[final.name],
        models=own.candidates,
        ensemble=ensemble,
        warnings=differences(pooling.sets) + ensemble_warnings(own.candidates, ensemble, counts),
        approximations=pooling.approximations,
    )
