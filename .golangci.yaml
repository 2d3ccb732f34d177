version: "2"
run:
  build-tags: [e2e, neighbours]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, intrange, misspell, nilerr, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    depguard:
      rules:
        roles-are-not-imported-from-below:
          files: ["**/webhook/**", "**/internal/review/**", "**/internal/rollout/**", "**/internal/cli/**", "**/internal/approver/**", "**/internal/node/**", "!$test"]
          deny:
            - {pkg: github.com/trustloom/trustloom/internal/controller, desc: "share it through a package of its own, such as store"}
        roles-do-not-import-the-command-line:
          files: ["**/webhook/**", "**/internal/**", "!**/internal/cli/**", "!**/internal/testkit/**", "!**/test/**", "!$test"]
          deny:
            - {pkg: github.com/trustloom/trustloom/internal/cli, desc: "share it through a package below both, such as rollout"}
        certs-knows-no-kubernetes:
          files: ["**/certs/**"]
          deny:
            - {pkg: k8s.io, desc: certs knows nothing of Kubernetes}
            - {pkg: sigs.k8s.io, desc: certs knows nothing of Kubernetes}
        policy-is-pure:
          files: ["**/policy/**", "!$test"]
          list-mode: lax
          allow: [github.com/trustloom/trustloom/internal/reason, github.com/trustloom/trustloom/internal/kubejson]
          deny:
            - {pkg: net/http, desc: decisions do no I/O}
            - {pkg: k8s.io/client-go, desc: decisions do no I/O}
            - {pkg: sigs.k8s.io/controller-runtime, desc: decisions do no I/O}
            - {pkg: github.com/trustloom/trustloom/internal, desc: imports point down}
            - {pkg: github.com/trustloom/trustloom/webhook, desc: imports point down}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
