# The hooks run the skillc that is installed in the project's own environment: generated code
# depends on skillc's version, and handlers on the project's libraries.
- id: skillc-lint
  name: skillc lint
  description: Check the specs.
  entry: skillc lint
  language: system
  pass_filenames: false
  always_run: true

- id: skillc-drift
  name: skillc generate --check
  description: Check that the generated code matches the specs and handlers.
  entry: skillc generate --check
  language: system
  pass_filenames: false
  always_run: true

- id: skillc-scan
  name: skillc scan
  description: Look for unsafe code and secrets in handlers and specs.
  entry: skillc scan
  language: system
  pass_filenames: false
  always_run: true

- id: skillc-check
  name: skillc check
  description: Run the whole gate. Give it a base with args, such as [--base, origin/main].
  entry: skillc check
  language: system
  pass_filenames: false
  always_run: true
  stages: [pre-push]
