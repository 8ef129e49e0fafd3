# The best fit that pdfscan can make: default, plus every sound set for which we have a theory.
# Hadronic theory is mostly NLO grids times NNLO K-factors. No collision is counted twice.
# docs/data.md says what is left out, and lists the cuts. Fetch the files once with: pdfscan download global

extends: default

datasets:
  # Neutrinos on iron. The formula is CT's ratio of iron to a free isoscalar nucleon.
  CDHSW_F2:
    nnusf:
      values: measurements/DATA_CDHSW_F2.csv
      kinematics: measurements/KIN_CDHSW_F2F3.csv
      uncertainties: measurements/UNC_CDHSW_F2.csv
    uncertainties: {syst: {correlated: false}}   # only the total is known, and CT takes it so too
    theory:
      operation: sum
      factor: 0.5            # the mean of neutrinos and antineutrinos
      operands:
        - &iron
          process: dis
          current: cc
          quantity: f2
          lepton: nu
          proton_fraction: 0.5
          nuclear: 1.118 - 0.4199 * x - 0.3597 * exp(-22.88 * x) + 1.872 * x^11.27
        - {<<: *iron, lepton: nubar}
  CDHSW_XF3:
    nnusf:
      values: measurements/DATA_CDHSW_F3.csv
      kinematics: measurements/KIN_CDHSW_F2F3.csv
      uncertainties: measurements/UNC_CDHSW_F3.csv
    uncertainties: {syst: {correlated: false}}
    theory: &xf3
      operation: sum
      factor: 0.5
      operands: [{<<: *iron, quantity: xf3}, {<<: *iron, quantity: xf3, lepton: nubar}]
  CCFR_F2:
    csv: measurements/ccfrf2.mi
    skip: 5
    columns: [x, Q2, value, ignore, stat, ignore, ignore,
              "mult:hadron_energy %", "mult:muon_energy %", "mult:flux %", "mult:r %", "mult:nubar_over_nu %"]
    normalisation: 0.026
    theory: {operation: sum, factor: 0.5, operands: [*iron, {<<: *iron, lepton: nubar}]}
  CCFR_XF3:
    csv: measurements/ccfrf3.md
    skip: 5
    columns: [x, Q2, value, ignore, uncor, ignore, ignore, ignore]
    normalisation: 0.026
    theory: *xf3

  # CCFR's dimuons are public only in CT's listing, which has already corrected them to a free nucleon.
  # Its unit is 100 of ours, and CT's normalisation error follows from the shifts that it lists.
  CCFR_DIMUON_NU:
    ct_listing: {file: measurements/CT14nn.00.dta, set: 126}
    normalisation: 0.1
    theory: &dimuon {process: dis, current: cc, quantity: dimuon, heavy: charm, lepton: nu, proton_fraction: 0.5, factor: 0.01}
  CCFR_DIMUON_NB:
    ct_listing: {file: measurements/CT14nn.00.dta, set: 127}
    normalisation: 0.1
    theory: {<<: *dimuon, lepton: nubar}

  # Fixed-target Drell-Yan: grids take the place of the built-in NLO theory. Those of the ratios are NNLO.
  DYE605_Z0_38P8GEV_DW_PXSEC:
    theory:
      grid: grids/DYE605.pineappl.lz4
      k_factors: {file: kfactors/CF_QCD_DYE605.dat, smooth: {along: [m2, y]}}
  DYE866_Z0_800GEV_PXSEC:
    theory:
      grid: grids/DYE866P.pineappl.lz4
      k_factors: {file: kfactors/CF_QCD_DYE886P.dat, smooth: {along: [m2, y]}}
  DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO:
    theory:
      operation: ratio
      operands:
        - grid: grids/nnlo/DYE866R_D.pineappl.lz4
        - grid: grids/nnlo/DYE866R_P.pineappl.lz4
  DYE906_Z0_120GEV_DW_PDXSECRATIO: {}   # SeaQuest; nnpdf-data names its twenty grids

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

  # These three have no grid, and are at NLO. pT > 25 GeV is from Table 2 of arXiv:2201.06586. For CDF, the cut on
  # missing ET is inferred from CT's listing, which has no bin edges, so the theory is taken at its values of eta.
  CDF_W_ASYMMETRY_RUN1:      # hep-ex/9809001
    ct_listing: {file: measurements/CT14nn.00.dta, set: 225}
    theory:
      operation: asymmetry
      operands:
        - &cdf1
          process: w+
          beams: ppbar
          sqrt_s: 1800
          variable: eta
          centres: [0.109, 0.302, 0.492, 0.7, 0.895, 1.081, 1.308, 1.524, 1.8, 1.95, 2.2]
          pt_min: 25
          missing_et_min: 25
        - {<<: *cdf1, process: w-}
  CDF_W_ASYMMETRY_RUN2:      # hep-ex/0501023
    ct_listing: {file: measurements/CT14nn.00.dta, set: 227}
    theory:
      operation: asymmetry
      operands:
        - &cdf2 {<<: *cdf1, sqrt_s: 1960, centres: [0.11, 0.3, 0.5, 0.7, 0.89, 1.09, 1.33, 1.57, 1.81, 2.04, 2.31]}
        - {<<: *cdf2, process: w-}
  # The types of the errors and the cuts on pT and missing ET are those of NNPDF's filter D0WEASY. The other cuts
  # are those of the Rivet analysis D0_2014_I1333394.
  D0_W_ASYMMETRY_ELECTRON:   # arXiv:1412.2862
    csv: measurements/D0_Wel_pt25_asym.dat
    columns: [eta_low, eta_high, eta, value, stat, add:generator, uncor:identification, uncor:efficiency,
              add:energy, add:recoil, add:model, add:backgrounds, uncor:charge, uncor:unfolding]
    theory:
      operation: asymmetry
      factor: 100            # the table is in per cent
      operands:
        - &d0
          process: w+
          beams: ppbar
          sqrt_s: 1960
          variable: eta
          edges: [0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.6, 1.8, 2.0, 2.2, 2.4, 2.7, 3.2]
          eta: [-3.2, 3.2]
          pt_min: 25
          missing_et_min: 25
          transverse_mass: [50, 130]
        - {<<: *d0, process: w-}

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
  # For these, nnpdf-data names the grids, and pdfscan knows their K-factors.
  LHCB_Z0_7TEV_DIELECTRON_Y: {}
  LHCB_Z0_13TEV_DIMUON-Y: {}
  LHCB_Z0_13TEV_DIELECTRON-Y: {}
  ATLAS_DY_7TEV_46FB_CC: {variant: legacy}
  ATLAS_Z0_7TEV_46FB_CF-Y: {variant: legacy}
  ATLAS_Z0_7TEV_49FB_HIMASS: {keep: {m_ll: [150, 1500]}}   # below that, ATLAS_DY_7TEV_46FB_CC has the same collisions
  ATLAS_DY_13TEV_TOT: {variant: legacy}
  ATLAS_Z0_8TEV_HIMASS_M-Y:
    variant: legacy
    rows: [36, 47]           # masses above 300 GeV, for which there are public grids
    theory:
      grid: [grids/ATLASDY2D8TEV-aMCfast_obs_3.pineappl.lz4, grids/ATLASDY2D8TEV-aMCfast_obs_4.pineappl.lz4]
      k_factors: kfactors/CF_QCDEWK_ATLASDY2D8TEV.dat

  # Inclusive jets, on our own NLO grids. The tables hold their non-perturbative factors as columns.
  CDF_JETS:
    xfitter: measurements/CDF_JETS2008.dat
    # The table's second column 'ignore' is the error of the non-perturbative factor.
    theory_error: {uncorrelated: 0.005, correlated: ignore_2 / npcorr}
    theory: {grid: jets/CDF_1JET_1P96TEV.pineappl.lz4, k_factors: {formula: npcorr}}
  D0_JETS:
    xfitter: measurements/D0_JETS.dat
    theory_error: {uncorrelated: 0.005}
    theory: {grid: jets/D0_1JET_1P96TEV.pineappl.lz4, k_factors: {formula: npcorr}}
  CMS_JETS_7TEV:
    alpos: measurements/CMS_IncJets2011_QCD_11_004.dat
    uncertainties: {deltaHad: {correlated: true, multiplicative: true}}   # of the non-perturbative factor
    theory_error: {uncorrelated: 0.005}
    theory:
      grid: jets/CMS_1JET_7TEV_R07_133.pineappl.lz4
      k_factors:
        - {file: kfactors/CF_QCD_CMSJETS11.dat, smooth: {along: pt, within: y}}
        - {formula: np_cor * ewk_cor}
  ATLAS_JETS_7TEV:
    alpos: measurements/ATLAS_IncJets2011_R06.dat
    rapidities: [0, 0.5, 1, 1.5, 2, 2.5, 3]
    uncertainties: {jes16: {split: 17}, jes62: {split: 14}}
    theory_error: {uncorrelated: 0.005}
    theory:
      grid: jets/ATLAS_1JET_7TEV_R06.pineappl.lz4
      # The table's own factors are rounded to 0.01, which is more than the statistical errors.
      k_factors:
        - {file: kfactors/CF_QCD_ATLAS1JET11.dat, smooth: {along: pt, within: y}}
        - {file: factors/ATLAS_1JET_7TEV_R06_np.dat, order: any}
        - kfactors/CF_EWK_ATLAS1JET11_NEW_SCALE.dat

  # Top quarks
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

sample: {delta_chi2: 40}

observables:
  rs_large_x: {pdf: (s + sbar) / (ubar + dbar), x: 0.1, q: 1.5}
  dbar_over_ubar: {pdf: dbar / ubar, x: 0.3, q: 100}
  d_over_u_small_x: {pdf: d / u, x: 0.002, q: 100}
