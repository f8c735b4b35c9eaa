version: "2"

run:
  build-tags: [vm]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        host:
          files: ["**/host/**", "!$test"]
          deny:
            - { pkg: github.com/sriovd/sriovd/daemon, desc: data flows one way }
            - { pkg: github.com/sriovd/sriovd/kube, desc: only the daemon joins host and kube }
            - { pkg: github.com/sriovd/sriovd/systemd, desc: only the daemon joins host and systemd }
        kube:
          files: ["**/kube/**", "!$test"]
          deny:
            - { pkg: github.com/sriovd/sriovd/daemon, desc: data flows one way }
            - { pkg: github.com/sriovd/sriovd/host, desc: only the daemon joins kube and host }
            - { pkg: github.com/sriovd/sriovd/systemd, desc: only the daemon joins kube and systemd }
        systemd:
          files: ["**/systemd/**", "!$test"]
          deny:
            - { pkg: github.com/sriovd/sriovd/daemon, desc: data flows one way }
            - { pkg: github.com/sriovd/sriovd/host, desc: only the daemon joins systemd and host }
            - { pkg: github.com/sriovd/sriovd/kube, desc: only the daemon joins systemd and kube }
        pure-planner:
          files: ["**/daemon/plan/**", "!$test"]
          deny:
            - { pkg: os, desc: the planner does no I/O }
            - { pkg: github.com/sriovd/sriovd/host/kernel, desc: the planner does no I/O }
            - { pkg: k8s.io/utils/clock, desc: the planner has no clock }
        product:
          files: ["!**/test/**", "!$test"]
          deny:
            - { pkg: github.com/sriovd/sriovd/test, desc: the simulator is not linked into sriovd }
        real-control-plane:
          deny:
            - { pkg: k8s.io/client-go/kubernetes/fake, desc: tests use a real API server }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]
