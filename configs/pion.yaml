# The Fantomas analysis of the pion at NLO, with its parametrisation and nuclear uncertainties.
# Fetch the data and the PDF sets once with: pdfscan download pion. Run it with: make pion

theory: {order: nlo, q0: 1.378404875, q_min: 1.3, alpha_s: 0.118, mz: 91.1876, mc: 1.43, mb: 4.5}

parametrisation:
  form: metamorph
  hadron: pion
  metamorphs:
    valence: {b: 0.7, c: 0.95, free: [0.4]}
    sea: {b: 0.4, c: 7.0, momentum: 0.2}
    gluon: {b: -0.3, c: 3.0}
  positivity: true           # Fantomas lets the PDFs turn negative
  coefficient_limit: 10      # Fantomas's priors, here as hard limits
  limits: {gluon_c: [0, 10]}
  priors: {width: 20}        # only to tame flat directions

likelihood: {definition: xfitter}
# This pair is the convention. For scans at another level, leave it and set lm_scan.confidence.
tolerance: {kind: fixed, delta_chi2: 1, confidence: 68}

targets:
  tungsten:
    # Its .info is a wrong template, and its member 100 is not a replica.
    - {set: MCnCTEQ15FullNuc_184_74, members: 100, error_type: replicas}
    - nCTEQ15FullNuc_184_74
  proton: CT18NNLO           # the photon K-factors are calibrated with this set

datasets:
  E615:
    xfitter:
      - pion/E615/thexp-0.dat
      - pion/E615/thexp-1.dat
      - pion/E615/thexp-2.dat
      - pion/E615/thexp-3.dat
      - pion/E615/thexp-4.dat
      - pion/E615/thexp-5.dat
      - pion/E615/thexp-6.dat
      - pion/E615/thexp-7.dat
      - pion/E615/thexp-8.dat
      - pion/E615/thexp-9.dat
      - pion/E615/thexp-13.dat
      - pion/E615/thexp-14.dat
      - pion/E615/thexp-15.dat
      - pion/E615/thexp-16.dat
      - pion/E615/thexp-17.dat
    theory:
      <<: &drell_yan {process: drell_yan, quantity: tau_xf_bins, target: tungsten, antiparticle: true, inverse_alpha: 132.34}
      sqrt_s: 21.8
      mass_min: 4.05
  NA10-194:
    xfitter:
      - pion/NA10/thexp-0.dat
      - pion/NA10/thexp-1.dat
      - pion/NA10/thexp-2.dat
      - pion/NA10/thexp-3.dat
      - pion/NA10/thexp-4.dat
      - pion/NA10/thexp-5.dat
      - pion/NA10/thexp-6.dat
      - pion/NA10/thexp-7.dat
      - pion/NA10/thexp-8.dat
    theory: {<<: *drell_yan, sqrt_s: 19.1}
  NA10-286:
    xfitter:
      - pion/NA10-286/thexp-0.dat
      - pion/NA10-286/thexp-1.dat
      - pion/NA10-286/thexp-2.dat
      - pion/NA10-286/thexp-3.dat
      - pion/NA10-286/thexp-4.dat
      - pion/NA10-286/thexp-5.dat
      - pion/NA10-286/thexp-6.dat
      - pion/NA10-286/thexp-7.dat
      - pion/NA10-286/thexp-8.dat
      - pion/NA10-286/thexp-9.dat
      - pion/NA10-286/thexp-10.dat
    theory: {<<: *drell_yan, sqrt_s: 23.2}
  # Leading order times K-factors that are CALIBRATED on NLO predictions of seven fits. This is not NLO.
  WA70-minus:
    xfitter:
      - pion/WA70/thexp-0.dat
      - pion/WA70/thexp-1.dat
      - pion/WA70/thexp-2.dat
      - pion/WA70/thexp-3.dat
      - pion/WA70/thexp-4.dat
      - pion/WA70/thexp-5.dat
      - pion/WA70/thexp-6.dat
    theory:
      operation: sum
      operands:
        - &minus
          process: prompt_photon
          sqrt_s: 22.94
          target: proton
          antiparticle: true
          partons: quarks
          k_factors: {file: tables/wa70_minus_quarks.dat, order: nlo}
        - {<<: *minus, partons: gluon, k_factors: {file: tables/wa70_minus_gluon.dat, order: nlo}}
  WA70-plus:
    xfitter:
      - pion/WA70positive/thexp-0.dat
      - pion/WA70positive/thexp-1.dat
      - pion/WA70positive/thexp-2.dat
      - pion/WA70positive/thexp-3.dat
      - pion/WA70positive/thexp-4.dat
      - pion/WA70positive/thexp-5.dat
      - pion/WA70positive/thexp-6.dat
    theory:
      operation: sum
      operands:
        - &plus
          process: prompt_photon
          sqrt_s: 22.94
          target: proton
          antiparticle: false
          partons: quarks
          k_factors: {file: tables/wa70_plus_quarks.dat, order: nlo}
        - {<<: *plus, partons: gluon, k_factors: {file: tables/wa70_plus_gluon.dat, order: nlo}}
  H1:
    xfitter: pion/H1/h1LeadingNeutronPN221111.dat
    theory: {process: dis, quantity: f2}

observables:
  gluon_momentum: {moment: gluon, q: 2}
  sea_momentum: {moment: sea, q: 2}
  valence_momentum: {moment: valence, q: 2}

sample: {starts: 8, delta_chi2: 2}
hessian: {step: 0.1}

meta_combine:
  inputs: explored
  explore: {candidates: 100, starts: 4, free_points: [1, 3]}
  nuclear: {target: tungsten, replicas: 100}
  directions: 15
  scales: [2]
  x_min: 1e-4
  q_max: 1000
