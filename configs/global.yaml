# default, plus the Tevatron and LHC sets of CT18 (or their stand-ins) that have public grids.
# Hadronic theory is NLO grids times NNLO K-factors. Points where those are unreliable are cut.
# This is not the CT18 fit: see docs/data.md, which also lists the cuts.
# Fetch the grids once with: pdfscan download global

extends: default

datasets:
  # Fixed-target Drell-Yan: grids take the place of the built-in NLO theory.
  DYE605_Z0_38P8GEV_DW_PXSEC:
    theory:
      grid: grids/DYE605.pineappl.lz4
      k_factors: kfactors/CF_QCD_DYE605.dat
  DYE866_Z0_800GEV_PXSEC:
    theory:
      grid: grids/DYE866P.pineappl.lz4
      k_factors: kfactors/CF_QCD_DYE886P.dat
  DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO:
    theory:
      operation: ratio
      operands:
        - grid: grids/DYE866R_D.pineappl.lz4
          k_factors: kfactors/CF_QCD_DYE886R_D.dat
        - grid: grids/DYE866R_P.pineappl.lz4
          k_factors: kfactors/CF_QCD_DYE886R_P.dat

  # Tevatron
  D0_Z0_1P96TEV_ZRAP:
    theory:
      operation: ratio
      operands:
        - grid: grids/D0ZRAP-D0_ZRAP_MCgrid_500M.pineappl.lz4
          k_factors: kfactors/CF_QCD_D0ZRAP.dat
        - grid: grids/D0ZRAP-D0_ZNORM_MCgrid_500M.pineappl.lz4
          k_factors: kfactors/CF_QCD_D0ZRAP_TOT.dat
  CDF_Z0_1P96TEV_ZRAP:
    theory:
      grid: grids/CDFZRAP_NEW-CDF_ZRAP_MCgrid_500M_last_two_bins_combined.pineappl.lz4
      k_factors: kfactors/CF_QCD_CDFZRAP_NEW.dat
  D0_WPWM_1P96TEV_ASY:
    theory:
      operation: asymmetry
      operands:
        - grid: grids/D0WMASY-grid-40-6-15-3-Wplus_wly_pt25.pineappl.lz4
          k_factors: kfactors/CF_QCD_D0WMASY_WP.dat
        - grid: grids/D0WMASY-grid-40-6-15-3-Wminus_wly_pt25.pineappl.lz4
          k_factors: kfactors/CF_QCD_D0WMASY_WM.dat

  # W and Z bosons at the LHC
  CMS_WPWM_7TEV_MUON_ASY:
    theory:
      operation: asymmetry
      operands:
        - grid: grids/CMSWMASY47FB-CMSWMASY47FB-Wp-eta4.pineappl.lz4
          k_factors: kfactors/CF_QCD_CMSWMASY47FB_WP.dat
        - grid: grids/CMSWMASY47FB-CMSWMASY47FB-Wm-eta3.pineappl.lz4
          k_factors: kfactors/CF_QCD_CMSWMASY47FB_WM.dat
  CMS_WPWM_7TEV_ELECTRON_ASY:
    theory:
      operation: asymmetry
      operands:
        - grid: grids/CMSWEASY840PB-CMS-PAS-SMP-12-001-Wplus_eta4.pineappl.lz4
          k_factors: kfactors/CF_QCD_CMSWEASY840PB_WP.dat
        - grid: grids/CMSWEASY840PB-CMS-PAS-SMP-12-001-Wminus_eta3.pineappl.lz4
          k_factors: kfactors/CF_QCD_CMSWEASY840PB_WM.dat
  CMS_WPWM_8TEV_MUON_Y:
    theory:
      grid:
        - grids/CMSWMU8TEV-CMSWMU8TEV_WP_leptrap.pineappl.lz4
        - grids/CMSWMU8TEV-CMSWMU8TEV_WM_leptrap.pineappl.lz4
      k_factors: kfactors/CF_QCD_CMSWMU8TEV.dat
  ATLAS_DY_7TEV_36PB_ETA:
    variant: legacy
    theory:
      grid:
        - grids/ATLASWZRAP36PB-ATLAS-arXiv_1109.5141-Wplus_eta4.pineappl.lz4
        - grids/ATLASWZRAP36PB-ATLAS-arXiv_1109.5141-Wminus_eta3.pineappl.lz4
        - grids/ATLASWZRAP36PB-ATLAS-arXiv_1109.5141-Z0_eta34.pineappl.lz4
      k_factors: kfactors/CF_QCD_ATLASWZRAP36PB.dat
  LHCB_DY_7TEV_MUON_Y:
    theory:
      grid:
        - grids/LHCB_DY_7TEV.pineappl.lz4
        - grids/LHCB_WP_7TEV.pineappl.lz4
        - grids/LHCB_WM_7TEV.pineappl.lz4
      k_factors:
        - kfactors/CF_QCD_LHCBWZMU7TEV.dat
        - kfactors/CF_NRM_LHCBWZMU7TEV.dat
      factor: 1000
  LHCB_DY_8TEV_MUON_Y:
    theory:
      grid:
        - grids/LHCB_DY_8TEV.pineappl.lz4
        - grids/LHCB_WP_8TEV.pineappl.lz4
        - grids/LHCB_WM_8TEV.pineappl.lz4
      k_factors:
        - kfactors/CF_QCD_LHCBWZMU8TEV.dat
        - kfactors/CF_NRM_LHCBWZMU8TEV.dat
      factor: 1000
  LHCB_Z0_8TEV_DIELECTRON_Y:
    theory:
      grid: grids/LHCB_DY_8TEV_2FB.pineappl.lz4
      k_factors: kfactors/CF_QCD_LHCBZEE2FB.dat
      factor: 1000

  # Jets and top quarks. Dijets and total cross sections stand in for sets without public grids.
  CMS_2JET_7TEV_M12-Y:
    theory:
      grid: grids/CMS_2JET_7TEV.pineappl.lz4
      k_factors: kfactors/CF_QCD_CMS_2JET_7TEV.dat
  ATLAS_TTBAR_7TEV_TOT_X-SEC:
    theory:
      grid: grids/ATLASTTBARTOT7TEV-TOPDIFF7TEVTOT.pineappl.lz4
      k_factors: kfactors/CF_QCD_ATLASTTBARTOT7TEV.dat
  ATLAS_TTBAR_8TEV_TOT_X-SEC:
    theory:
      grid: grids/ATLASTTBARTOT8TEV-TOPDIFF8TEVTOT.pineappl.lz4
      k_factors: kfactors/CF_QCD_ATLASTTBARTOT8TEV.dat
  ATLAS_TTBAR_13TEV_TOT_X-SEC:
    theory:
      grid: grids/ATLAS_TTBARTOT_13TEV_FULLLUMI-TOPDIFF13TEVTOT.pineappl.lz4
      k_factors: kfactors/CF_QCD_ATLAS_TTBARTOT_13TEV_FULLLUMI.dat
  CMS_TTBAR_8TEV_2L_DIF_PTT-YT-NORM:
    uncertainties:
      # nnpdf-data 4.1.5 reads a correlation matrix in per cent as fractions: ten times the errors.
      ArtUnc_*: {scale: 0.1}
      # Only the size of the total systematic is given. One common shift would break the normalisation.
      sys: {correlated: false}
    theory:
      operation: normalised
      operands:
        - grid:
            - applgrids/ttbar_yt1_ptt.root
            - applgrids/ttbar_yt2_ptt.root
            - applgrids/ttbar_yt3_ptt.root
            - applgrids/ttbar_yt4_ptt.root
          widths: [0.35, 0.5, 0.6, 1.05]   # in |y|
          k_factors: kfactors/CF_QCD_CMS_TTBAR_2D_DIFF_PT_TRAP_NORM_NUM.dat

observables:
  rs_large_x: {pdf: (s + sbar) / (ubar + dbar), x: 0.1, q: 1.5}
  dbar_over_ubar: {pdf: dbar / ubar, x: 0.3, q: 100}
  d_over_u_small_x: {pdf: d / u, x: 0.002, q: 100}
