version: "2"
run:
  build-tags: [peers, kernel, softib, topologies]
linters:
  default: standard
  enable: [errorlint, misspell, nolintlint, unconvert, usetesting]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
