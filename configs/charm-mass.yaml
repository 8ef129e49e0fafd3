# `global`, with the charm quark's pole mass fitted together with the PDFs. docs/alpha-s.md has the results.

extends: global

# The form has no charm, so it must start below the lightest mass that is tried.
theory: {q0: 1.1}

theory_parameters:
  mc: {range: [1.1, 1.7]}    # GeV

# These are at Q = 1.5 GeV, which the threshold passes.
observables: {rs: null, rs_large_x: null}

lm_scan:
  observables: [mc]

meta_combine: {inputs: [self]}
