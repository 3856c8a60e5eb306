version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - golang.org/x/sys/unix.Close
        - os.RemoveAll
    modernize:
      # Building a short string with += reads better, and costs nothing that shows.
      disable: [stringsbuilder]
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      # ST1005: a message may start with the name of a field, such as Spec.TTL.
      checks: [all, -ST1005, -QF1008]
  exclusions:
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.(Close|Kill)\('

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/tiffin-sandbox/tiffin]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
