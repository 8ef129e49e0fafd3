# A fit that takes a second: three data sets, of which two share errors and one is a ratio.
datasets:
  BCDMS_NC_NOTFIXED_P_EM-F2: {variant: legacy, keep: {q2: [0, 30]}}
  BCDMS_NC_NOTFIXED_D_EM-F2: {variant: legacy, keep: {q2: [0, 30]}}
  NMC_NC_NOTFIXED_EM-F2: {variant: legacy}

parametrisation:
  fixed: {
    uv_a3: 1.502, dv_a3: 2.614, dv_a4: 1.827, g_a1: 0.531, g_a2: 3.148, g_a3: 3.031, g_a4: -1.705, ubar_a1: -0.022,
    ubar_a2: 7.737, ubar_a4: 0.618, ubar_a5: 0.195, ubar_a6: 0.871, ubar_a7: 0.267, ubar_a8: 0.733, dbar_a4: 0.292,
    dbar_a5: 0.647, dbar_a6: 0.475, dbar_a7: 0.741, s_a2: 10.31, s_a4: 0.466, s_a6: 0.225, s_log_ratio: -1.58,
  }

sample: {train: 1600, test: 150, delta_chi2: 10}
train: {quadratic: 10}

observables:
  d_over_u: {pdf: d / u, x: 0.3, q: 10}
  up: {pdf: u, x: 0.5, q: 10}

lm_scan: {points: 7, plots: 1}
meta_combine: {directions: 4, replicas: 100}
