# The checks of `make lint` as git hooks, for work on skillc itself. They use the tools in .venv,
# so run `make install` and then `pre-commit install`.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --force-exclude --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(src/|generated/|pyproject\.toml$)
        pass_filenames: false
      - id: lint-imports
        name: import layers
        entry: .venv/bin/lint-imports
        language: system
        files: ^(src/skillc/|pyproject\.toml$)
        pass_filenames: false
      - id: generated
        name: generated code is up to date
        entry: .venv/bin/skillc generate --check
        language: system
        files: ^(src/|specs/|templates/|generated/|pyproject\.toml$)
        pass_filenames: false
