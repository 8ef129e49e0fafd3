# One network for replicas of two PDF sets with different forms: Appendix A of arXiv:2201.06586.
# The truth comes from each set's own grid, and the inputs are nine flavours at 10 GeV.
# Run it, as far as the validation, with: make any-form

datasets:
  CMS_2JET_7TEV_M12-Y:
    theory:
      grid: grids/CMS_2JET_7TEV.pineappl.lz4
      k_factors: kfactors/CF_QCD_CMS_2JET_7TEV.dat

sample:
  sets: [CT18NNLO, ABMP16_5_nnlo]
  scale: 10

observables:
  gluon: {pdf: g, x: 0.2, q: 100}
