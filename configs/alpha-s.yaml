# `global`, with alpha_s(MZ) fitted together with the PDFs. docs/alpha-s.md has the results.

extends: global

theory_parameters:
  alpha_s: {}                # tables are made at five values between 0.110 and 0.126

observables:
  higgs: {process: ggh, sqrt_s: 13600}

lm_scan:
  observables: [alpha_s, higgs]

# The Hessian set ends with two refits at these values, which LHAPDF reads as `+as`.
hessian: {alpha_s: [0.116, 0.120]}

meta_combine: {inputs: [self]}
