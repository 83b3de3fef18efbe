version: "2"
run:
  build-tags: [faults]
formatters:
  enable: [golines]
  settings:
    golines: {max-len: 120, tab-len: 4, reformat-tags: false, chain-split-dots: true}
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - lll
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  exclusions:
    presets: [std-error-handling]
  settings:
    lll: {line-length: 120, tab-width: 4}
    depguard:
      # Imports point one way: cmd > cli > node > httpapi > {metrics, rejections} > admission > cluster >
      # {ledger, transport} > fsm > policy > {bucket, lib}. Each rule lists what its files may import from this module.
      rules:
        leaves:
          list-mode: lax
          files: ["**/bucket/*.go", "**/transport/*.go", "**/api/*.go", "**/api/sdkerror/*.go", "**/internal/lib/**", "**/internal/version/*.go", "**/internal/cloudflare/*.go", "!$test"]
          deny: &module
            - {pkg: github.com/quorumgate/quorumgate, desc: imports point toward the lower layers only}
        policy:
          list-mode: lax
          files: ["**/internal/policy/**", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/bucket
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        policy-users:
          list-mode: lax
          files: ["**/internal/modelapi/*.go", "**/internal/admission/identity/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/bucket
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        fsm:
          list-mode: lax
          files: ["**/fsm/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/bucket
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        ledger:
          list-mode: lax
          files: ["**/internal/evidence/ledger/**", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/fsm
            - github.com/quorumgate/quorumgate/internal/evidence/ledger
            - github.com/quorumgate/quorumgate/internal/lib
          deny: *module
        cluster:
          list-mode: lax
          files: ["**/internal/cluster/**", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/fsm
            - github.com/quorumgate/quorumgate/internal/cluster
            - github.com/quorumgate/quorumgate/internal/evidence/ledger
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
            - github.com/quorumgate/quorumgate/transport
          deny: *module
        admission:
          list-mode: lax
          files: ["**/internal/admission/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/bucket
            - github.com/quorumgate/quorumgate/fsm
            - github.com/quorumgate/quorumgate/internal/admission/identity
            - github.com/quorumgate/quorumgate/internal/cluster
            - github.com/quorumgate/quorumgate/internal/evidence/ledger
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/modelapi
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        observers:
          list-mode: lax
          files: ["**/internal/metrics/*.go", "**/internal/rejections/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/fsm
            - github.com/quorumgate/quorumgate/internal/admission
            - github.com/quorumgate/quorumgate/internal/cluster
            - github.com/quorumgate/quorumgate/internal/evidence/ledger
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        configuration:
          list-mode: lax
          files: ["**/internal/config/*.go", "**/internal/pki/*.go", "**/internal/provision/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/internal/config
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/pki
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        export:
          list-mode: lax
          files: ["**/internal/evidence/export/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/api
            - github.com/quorumgate/quorumgate/bucket
            - github.com/quorumgate/quorumgate/fsm
            - github.com/quorumgate/quorumgate/internal/evidence/ledger
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        audit:
          list-mode: lax
          files: ["**/internal/evidence/audit/**", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/api
            - github.com/quorumgate/quorumgate/bucket
            - github.com/quorumgate/quorumgate/client
            - github.com/quorumgate/quorumgate/fsm
            - github.com/quorumgate/quorumgate/internal/evidence
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/policy
          deny: *module
        client:
          list-mode: lax
          files: ["**/client/*.go", "**/internal/loadgen/*.go", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/api
          deny: *module
        launcher:
          list-mode: lax
          files: ["**/internal/localcluster/**", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/api
            - github.com/quorumgate/quorumgate/client
            - github.com/quorumgate/quorumgate/internal/config
            - github.com/quorumgate/quorumgate/internal/lib
            - github.com/quorumgate/quorumgate/internal/localcluster
            - github.com/quorumgate/quorumgate/internal/pki
            - github.com/quorumgate/quorumgate/internal/policy
            - github.com/quorumgate/quorumgate/internal/provision
          deny: *module
        main:
          list-mode: lax
          files: ["**/cmd/**", "!$test"]
          allow:
            - github.com/quorumgate/quorumgate/internal/cli
          deny: *module
        httpapi:
          files: ["**/httpapi/*.go", "**/internal/node/*.go", "!$test"]
          deny:
            - {pkg: github.com/quorumgate/quorumgate/client, desc: a node is not its own client}
            - {pkg: github.com/quorumgate/quorumgate/internal/cli, desc: imports point toward the lower layers only}
            - {pkg: github.com/quorumgate/quorumgate/internal/evidence/audit, desc: audits run outside the node}
            - {pkg: github.com/quorumgate/quorumgate/internal/node, desc: imports point toward the lower layers only}
        product:
          files: ["**/internal/**", "**/httpapi/*.go", "!$test"]
          deny:
            - {pkg: github.com/quorumgate/quorumgate/benchmarks, desc: the product imports no test harness}
            - {pkg: github.com/quorumgate/quorumgate/e2e, desc: the product imports no test harness}
            - {pkg: github.com/quorumgate/quorumgate/jepsen, desc: the product imports no test harness}
        gin:
          files: ["$all", "!**/httpapi/*.go", "!**/benchmarks/**"]
          deny:
            - {pkg: github.com/gin-gonic, desc: gin stays in httpapi}
        deterministic:
          files: ["**/bucket/*.go", "**/fsm/*.go", "!$test"]
          deny:
            - {pkg: time$, desc: a decision reads no clock}
            - {pkg: os, desc: a decision does no I/O}
            - {pkg: net, desc: a decision does no I/O}
            - {pkg: math/rand, desc: a decision is not random}
            - {pkg: crypto/rand, desc: a decision is not random}
            - {pkg: github.com/hashicorp/raft, desc: the state machine is independent of Raft}
        model:
          files: ["**/jepsen/**"]
          deny:
            - {pkg: github.com/quorumgate/quorumgate/bucket, desc: the model shares no code with the product}
            - {pkg: github.com/quorumgate/quorumgate/fsm, desc: the model shares no code with the product}
        redis:
          files: ["$all", "!**/benchmarks/**", "!**/jepsen/**"]
          deny:
            - {pkg: github.com/redis, desc: Redis is for comparisons and stays out of the binary}
