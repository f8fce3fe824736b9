# pyproject.toml is the only list of dependencies.
name: sparsesurg
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -e .
