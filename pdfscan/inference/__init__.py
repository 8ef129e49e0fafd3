"""From a likelihood to best fits, Lagrange-multiplier scans and Hessian sets.

Nothing here knows about PDFs or data. The input is a ``Likelihood`` and an ``ObservableSet``, so every method can be
tested on a toy problem whose answer is known. From the bottom up:

- ``active_set``, ``newton`` and ``minimise`` minimise chi2 within its bounds.
- ``crossing`` finds where a path that leaves the minimum reaches the tolerance. ``hessian`` applies that to
  straight lines, for the eigenvector sets.
- ``rays``, ``lagrange`` and ``following`` apply it to constrained fits, within one valley of chi2.
- ``pool``, ``races``, ``refits`` and ``valleys`` look for lower valleys, and move the ends into them.
- ``intervals``, ``profiles`` and ``prior_check`` are what analyses call.
- ``experiments`` fits pseudo-experiments. ``transport``, ``chains`` and ``posterior`` sample exp(-chi2 / 2).

Many fits run at once, because the time goes into the number of tensor operations and hardly into their size. Each
fit is one *row* of a batch. Shapes name their axes: (row, par) holds the free parameters of every row. A *variant*
is one of several versions of a likelihood that share a batch, such as the fits without each data set.

The *final* likelihood is the one that results are reported on. The *scout* is the one that takes the Newton steps: a
surrogate that holds in all valleys of chi2, or else the final likelihood itself.
"""
