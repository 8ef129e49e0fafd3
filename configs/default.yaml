# The CT18 form fitted to DIS, fixed-target Drell-Yan and the LHC's jets at 8 TeV. It needs only pip packages.
# This is not the CT18 fit: docs/data.md describes its data. Every key is described in docs/configuration.md.

seed: 1

theory:
  order: nnlo
  q0: 1.295                  # GeV
  alpha_s: 0.118             # at the Z mass
  heavy_quarks: s-acot-chi   # or massless

parametrisation:
  form: ct18
  degrees: {valence: 4, gluon: 3, sea: 5}
  positivity: true           # the PDFs at Q0 stay non-negative
  priors: {width: 3.0}       # a Gaussian around CT18NNLO on every parameter; null removes them

cuts: {q_min: 2.0, w_min: 3.5}

# Sets are named as in nnpdf-data, and all but the jets have a built-in theory.
# The legacy_dw variants carry nuclear uncertainties.
datasets:
  HERA:
    nnpdf:
      - HERA_CC_318GEV_EM-SIGMARED
      - HERA_CC_318GEV_EP-SIGMARED
      - HERA_NC_225GEV_EP-SIGMARED
      - HERA_NC_251GEV_EP-SIGMARED
      - HERA_NC_300GEV_EP-SIGMARED
      - HERA_NC_318GEV_EM-SIGMARED
      - HERA_NC_318GEV_EP-SIGMARED
  HERA_NC_318GEV_EAVG_CHARM-SIGMARED: {variant: legacy}
  HERA_NC_318GEV_EAVG_BOTTOM-SIGMARED: {variant: legacy}
  BCDMS_NC_NOTFIXED_P_EM-F2: {variant: legacy_dw}
  BCDMS_NC_NOTFIXED_D_EM-F2: {variant: legacy_dw}
  NMC_NC_NOTFIXED_EM-F2: {variant: legacy_dw}
  CHORUS_CC_NOTFIXED_PB_NU-SIGMARED: {variant: legacy_dw}
  CHORUS_CC_NOTFIXED_PB_NB-SIGMARED: {variant: legacy_dw}
  NUTEV_CC_NOTFIXED_FE_NU-SIGMARED: {variant: legacy_dw}
  NUTEV_CC_NOTFIXED_FE_NB-SIGMARED: {variant: legacy_dw}
  DYE605_Z0_38P8GEV_DW_PXSEC: {}
  DYE866_Z0_800GEV_PXSEC: {}
  DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO: {}

  # Inclusive jets: our own NLO grids, times our smooth fits to published NNLO, non-perturbative and
  # electroweak factors. The header of each file of factors credits its source.
  ATLAS_1JET_8TEV_R06_PTY:
    variant: decorrelated
    # The non-perturbative factor is that of 7 TeV, whose relative error is 4.5 GeV / pT in the median.
    theory_error: {uncorrelated: 0.005, correlated: 4.5 / pt}
    theory:
      grid: jets/ATLAS_1JET_8TEV_R06.pineappl.lz4
      k_factors:
        - {file: factors/ATLAS_1JET_8TEV_R06_nnlo.dat, errors: correlated}
        - {file: factors/ATLAS_1JET_8TEV_R06_np_ew.dat, order: any}
  CMS_1JET_8TEV_PTY:
    keep: {pt: [74, 2500]}
    # These are the statistical errors. Their correlations in nnpdf-data are singular in the last bins.
    uncertainties: {art_sys_*: {correlated: false}}
    theory_error: {uncorrelated: 0.005}
    theory:
      grid: jets/CMS_1JET_8TEV_R07.pineappl.lz4
      k_factors:
        - {file: factors/CMS_1JET_8TEV_nnlo.dat, errors: correlated}
        - {file: factors/CMS_1JET_8TEV_np_ew.dat, order: any}

# An interval ends where Delta chi2 plus the Tier-2 penalty reaches 100, which is read as 90% CL.
# Another confidence scales that number; give delta_chi2 as well to state another convention.
tolerance: {kind: tier2, confidence: 90}

# These data leave the sea so free at large x that a wider spread of training points would hold some with a
# very hard sea, whose jet cross sections the surrogate learns poorly.
sample: {train: 6000, test: 2000, around: fit, delta_chi2: 30}

# The four quantities of Fig. 7 of arXiv:2201.06586. Partons stand for x f(x, Q).
observables:
  gluon: {pdf: g, x: 0.01, q: 125}
  strange: {pdf: s, x: 0.3, q: 100}
  d_over_u: {pdf: d / u, x: 0.3, q: 100}
  rs: {pdf: (s + sbar) / (ubar + dbar), x: 0.023, q: 1.5}

lm_scan:
  likelihood: surrogate      # or exact; the ends are checked on the exact one either way
  points: 21

hessian: {step: 10}

# Combine this fit with an ensemble of metamorph forms. Their Hessian sets reach further than scans within one
# standard deviation of chi2 would, so none are run.
meta_combine:
  inputs: [self, explored]
  directions: 40
  replicas: 20000
  explore:
    candidates: 13
    starts: 1
    scans: false
    free_points: [2, 3]
    fixed_points: [2, 2]
    x_range: [0.01, 0.55]
    stretch: [0.3, 0.6]
