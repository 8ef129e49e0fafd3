# nomad with a = 0.099, the branching ratio that NuTeV uses: the last row of Table 7 of arXiv:2201.06586.

extends: nomad

datasets:
  NOMAD:
    theory:
      operands:
        - &dimuon
          process: neutrino_beam
          flux: flux/nomad.txt
          edges: [0, 0.0336, 0.0511, 0.0672, 0.0836, 0.1, 0.1246, 0.1535, 0.187, 0.2277, 0.28, 0.359, 0.4583, 0.5838, 0.75]
          dimuon: true
          branching: [0.099, 6.6]
        - {<<: *dimuon, dimuon: false}

lm_scan:
  spectra: [NOMAD]
  correlations: []
