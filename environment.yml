# pyproject.toml is the only list of dependencies.
name: sparsesurg
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -e .
