# CT18's own selection of data: 37 of its 39 sets, a few in a later version, treated as CT does as far as we know.
# This is still not the CT18 fit: docs/data.md compares the two, set by set. Run it with: make ct18-data

extends: global

theory: {target_mass: false}

datasets:
  # What global has beyond CT18.
  CHORUS_CC_NOTFIXED_PB_NU-SIGMARED: null
  CHORUS_CC_NOTFIXED_PB_NB-SIGMARED: null
  DYE906_Z0_120GEV_DW_PDXSECRATIO: null
  LHCB_Z0_7TEV_DIELECTRON_Y: null
  LHCB_Z0_13TEV_DIMUON-Y: null
  LHCB_Z0_13TEV_DIELECTRON-Y: null
  ATLAS_DY_7TEV_46FB_CC: null
  ATLAS_Z0_7TEV_46FB_CF-Y: null
  ATLAS_Z0_7TEV_49FB_HIMASS: null
  ATLAS_Z0_8TEV_HIMASS_M-Y: null
  ATLAS_DY_13TEV_TOT: null
  ATLAS_1JET_8TEV_R06_PTY: null
  ATLAS_TTBAR_7TEV_TOT_X-SEC: null
  ATLAS_TTBAR_8TEV_TOT_X-SEC: null
  ATLAS_TTBAR_13TEV_TOT_X-SEC: null

  # CT has no nuclear errors. In the two Drell-Yan sets, NNPDF's are the sources that are scaled to zero.
  BCDMS_NC_NOTFIXED_P_EM-F2: {variant: legacy}
  BCDMS_NC_NOTFIXED_D_EM-F2: {variant: legacy}
  NMC_NC_NOTFIXED_EM-F2: {variant: legacy}
  DYE605_Z0_38P8GEV_DW_PXSEC:
    uncertainties: {"sys_corr_[3-9]": {scale: 0}, "sys_corr_??*": {scale: 0}}
  DYE866_Z0_800GEV_DW_RATIO_PDXSECRATIO:
    uncertainties:
      "sys_corr_[1-9]*": {scale: 0}
      sys_corr_0: {correlated: false}   # CT's listing adds this 1% in quadrature

  # CT computes neutrino scattering at NLO.
  CDHSW_F2:
    theory: &f2
      operands:
        - &iron
          process: dis
          order: nlo
          current: cc
          quantity: f2
          lepton: nu
          proton_fraction: 0.5
          nuclear: 1.118 - 0.4199 * x - 0.3597 * exp(-22.88 * x) + 1.872 * x^11.27
        - {<<: *iron, lepton: nubar}
  CDHSW_XF3:
    theory: &xf3
      operands: [{<<: *iron, quantity: xf3}, {<<: *iron, quantity: xf3, lepton: nubar}]
  CCFR_F2: {theory: *f2}
  CCFR_XF3: {theory: *xf3}
  CCFR_DIMUON_NU: {theory: {order: nlo}}
  CCFR_DIMUON_NB: {theory: {order: nlo}}

  # NuTeV's dimuons as CT lists them: corrected from iron to a free nucleon, and with CT's errors.
  NUTEV_CC_NOTFIXED_FE_NU-SIGMARED: null
  NUTEV_CC_NOTFIXED_FE_NB-SIGMARED: null
  NUTEV_DIMUON_NU:
    ct_listing: {file: measurements/CT14nn.00.dta, set: 124}
    normalisation: 0.1
    theory: &dimuon {process: dis, order: nlo, current: cc, quantity: dimuon, heavy: charm, lepton: nu, proton_fraction: 0.5, factor: 0.01}
  NUTEV_DIMUON_NB:
    ct_listing: {file: measurements/CT14nn.00.dta, set: 125}
    normalisation: 0.1
    theory: {<<: *dimuon, lepton: nubar}

  # CT fits this beside HERA's combination, which holds the same collisions.
  H1_FL:
    ct_listing: {file: measurements/CT14nn.00.dta, set: 169}
    normalisation: 0.03
    theory: {process: dis, quantity: fl}
