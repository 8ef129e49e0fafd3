# ATLAS's W and Z data of 2011 (46 points), which CT18 was not fitted to. See what they do to it with
#   pdfscan download atlas-dy --pdf CT18NNLO
#   pdfscan profile atlas-dy --pdf CT18NNLO

datasets:
  ATLAS_DY_7TEV_46FB_CC: {variant: legacy}

# One error direction of the set, at 90% CL, costs 100: ePump's convention for CT sets.
# xFitter's is {kind: fixed, delta_chi2: 1, confidence: 68.27}, which gives new data 37 times the weight.
tolerance: {kind: fixed, delta_chi2: 100, confidence: 90}

observables:
  rs: {pdf: (s + sbar) / (ubar + dbar), x: 0.023, q: 1.5}
  gg: {luminosity: gg, mass: 125, sqrt_s: 13600}
  higgs: {process: ggh, sqrt_s: 13600}
  z: {process: z, sqrt_s: 13600}
