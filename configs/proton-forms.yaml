# The parametrisation uncertainty of the proton: metamorph forms fitted to the data of default.
# Run it with: make proton-forms

extends: default

meta_combine:
  explore: {candidates: 40, starts: 2, free_points: [1, 4]}
