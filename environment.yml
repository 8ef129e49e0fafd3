# In a clone: conda env create -f environment.yml
name: pdfscan
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pytorch>=2.8
  - lhapdf   # optional: pdfscan then also looks for sets in LHAPDF's folders
  - pip:
      - .
