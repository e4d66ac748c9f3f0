version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gosec, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [(*github.com/jackc/pgx/v5.Conn).Close]
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
    depguard:
      # Imports point down the list in docs/architecture.md. Each rule names what a layer may take from this module.
      rules:
        amqp:
          files: [$all, "!**/internal/broker/**"]
          deny: [{pkg: github.com/rabbitmq/amqp091-go, desc: only package broker speaks AMQP}]
        pure:
          list-mode: lax
          files: ["**/internal/exit/*.go", "**/internal/backoff/*.go", "**/internal/schedule/*.go", "!$test"]
          deny: &up [{pkg: github.com/nightjar-run/nightjar/internal, desc: imports point down}]
        plumbing:
          list-mode: lax
          files: ["**/internal/postgres/*.go", "**/internal/webhook/*.go", "**/internal/devstack/*.go", "!$test"]
          deny: *up
          allow: [&exit github.com/nightjar-run/nightjar/internal/exit, &backoff github.com/nightjar-run/nightjar/internal/backoff, &schedule github.com/nightjar-run/nightjar/internal/schedule]
        mail:
          list-mode: lax
          files: ["**/internal/mail/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, &postgres github.com/nightjar-run/nightjar/internal/postgres, &webhook github.com/nightjar-run/nightjar/internal/webhook]
        outbox:
          list-mode: lax
          files: ["**/internal/outbox/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, &mail github.com/nightjar-run/nightjar/internal/mail]
        broker:
          list-mode: lax
          files: ["**/internal/broker/*.go", "**/internal/report/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, &outbox github.com/nightjar-run/nightjar/internal/outbox]
        delivery:
          list-mode: lax
          files: ["**/internal/delivery/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, &broker github.com/nightjar-run/nightjar/internal/broker, &report github.com/nightjar-run/nightjar/internal/report]
        run:
          list-mode: lax
          files: ["**/internal/run/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, *broker, *report, &delivery github.com/nightjar-run/nightjar/internal/delivery]
        jobs:
          list-mode: lax
          files: ["**/internal/cleanup/*.go", "**/internal/reconcile/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, *broker, *report, *delivery, &run github.com/nightjar-run/nightjar/internal/run]
        watchers:
          list-mode: lax
          files: ["**/internal/clock/*.go", "**/internal/monitor/*.go", "**/internal/retention/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, *broker, *report, *delivery, *run, &cleanup github.com/nightjar-run/nightjar/internal/cleanup, &reconcile github.com/nightjar-run/nightjar/internal/reconcile]
        web:
          list-mode: lax
          files: ["**/internal/web/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, *broker, *report, *delivery, *run, *cleanup, *reconcile, &clock github.com/nightjar-run/nightjar/internal/clock, &monitor github.com/nightjar-run/nightjar/internal/monitor, &retention github.com/nightjar-run/nightjar/internal/retention]
        config:
          list-mode: lax
          files: ["**/internal/config/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, *broker, *report, *delivery, *run, *cleanup, *reconcile, *clock, *monitor, *retention, &web github.com/nightjar-run/nightjar/internal/web]
        app:
          list-mode: lax
          files: ["**/internal/app/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, *mail, *outbox, *broker, *report, *delivery, *run, *cleanup, *reconcile, *clock, *monitor, *retention, *web, &config github.com/nightjar-run/nightjar/internal/config]
        commands:
          list-mode: lax
          files: ["**/internal/operator/*.go", "**/internal/demo/*.go", "!$test"]
          deny: *up
          allow: [*exit, *backoff, *schedule, *postgres, *webhook, &devstack github.com/nightjar-run/nightjar/internal/devstack, *mail, *outbox, *broker, *report, *delivery, *run, *cleanup, *reconcile, *clock, *monitor, *retention, *web, *config, &app github.com/nightjar-run/nightjar/internal/app]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '_test\.go|internal/standin|bench/', linters: [gosec]}
formatters:
  enable: [goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nightjar-run]
