version: "2"
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gosec, lll, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      exclude-functions: [(*github.com/jackc/pgx/v5.Conn).Close]
    lll: {line-length: 120, tab-width: 4}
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
          files: ["**/internal/failure/**", "**/internal/backoff/**", "**/internal/schedule/**", "!$test"]
          deny: &up [{pkg: github.com/nightjar-run/nightjar/internal, desc: imports point down}]
          allow: [
            &failure github.com/nightjar-run/nightjar/internal/failure,
            &backoff github.com/nightjar-run/nightjar/internal/backoff,
            &schedule github.com/nightjar-run/nightjar/internal/schedule,
          ]
        exit:
          list-mode: lax
          files: ["**/internal/exit/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule,
            &exit github.com/nightjar-run/nightjar/internal/exit,
          ]
        plumbing:
          list-mode: lax
          files: ["**/internal/postgres/**", "**/internal/httpclient/**", "**/internal/devstack/**", "**/internal/fake/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit,
            &postgres github.com/nightjar-run/nightjar/internal/postgres,
            &httpclient github.com/nightjar-run/nightjar/internal/httpclient,
            &devstack github.com/nightjar-run/nightjar/internal/devstack,
            &fake github.com/nightjar-run/nightjar/internal/fake,
          ]
        background:
          list-mode: lax
          files: ["**/internal/background/**", "**/internal/places/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake,
            &background github.com/nightjar-run/nightjar/internal/background,
            &places github.com/nightjar-run/nightjar/internal/places,
          ]
        transport:
          list-mode: lax
          files: ["**/internal/mail/**", "**/internal/outbox/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            &mail github.com/nightjar-run/nightjar/internal/mail,
            &outbox github.com/nightjar-run/nightjar/internal/outbox,
          ]
        broker:
          list-mode: lax
          files: ["**/internal/broker/**", "**/internal/report/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox,
            &broker github.com/nightjar-run/nightjar/internal/broker,
            &report github.com/nightjar-run/nightjar/internal/report,
          ]
        delivery:
          list-mode: lax
          files: ["**/internal/delivery/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report,
            &delivery github.com/nightjar-run/nightjar/internal/delivery,
          ]
        run:
          list-mode: lax
          files: ["**/internal/run/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery,
            &run github.com/nightjar-run/nightjar/internal/run,
          ]
        mailing:
          list-mode: lax
          files: ["**/internal/mailing/**", "**/internal/evidence/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run,
            &mailing github.com/nightjar-run/nightjar/internal/mailing,
            &evidence github.com/nightjar-run/nightjar/internal/evidence,
          ]
        jobs:
          list-mode: lax
          files: ["**/internal/cleanup/**", "**/internal/reconcile/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence,
            &cleanup github.com/nightjar-run/nightjar/internal/cleanup,
            &reconcile github.com/nightjar-run/nightjar/internal/reconcile,
          ]
        watchers:
          list-mode: lax
          files: ["**/internal/clock/**", "**/internal/monitor/**", "**/internal/retention/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence, *cleanup, *reconcile,
            &clock github.com/nightjar-run/nightjar/internal/clock,
            &monitor github.com/nightjar-run/nightjar/internal/monitor,
            &retention github.com/nightjar-run/nightjar/internal/retention,
          ]
        server:
          list-mode: lax
          files: ["**/internal/httpserver/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence, *cleanup, *reconcile, *clock, *monitor,
            *retention,
            &httpserver github.com/nightjar-run/nightjar/internal/httpserver,
          ]
        operator:
          list-mode: lax
          files: ["**/internal/operator/**", "!$test"]
          deny: *up
          allow: [*failure, *schedule, *postgres, *report, *delivery, *run, *cleanup]
        web:
          list-mode: lax
          files: ["**/internal/dashboard/**", "**/internal/pageapi/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence, *cleanup, *reconcile, *clock, *monitor,
            *retention, *httpserver,
            &operator github.com/nightjar-run/nightjar/internal/operator,
            &dashboard github.com/nightjar-run/nightjar/internal/dashboard,
            &pageapi github.com/nightjar-run/nightjar/internal/pageapi,
          ]
        config:
          list-mode: lax
          files: ["**/internal/config/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence, *cleanup, *reconcile, *clock, *monitor,
            *retention, *httpserver, *operator, *dashboard, *pageapi,
            &config github.com/nightjar-run/nightjar/internal/config,
          ]
        app:
          list-mode: lax
          files: ["**/internal/app/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence, *cleanup, *reconcile, *clock, *monitor,
            *retention, *httpserver, *operator, *dashboard, *pageapi, *config,
            &app github.com/nightjar-run/nightjar/internal/app,
          ]
        commands:
          list-mode: lax
          files: ["**/internal/cli/**", "**/internal/demo/**", "!$test"]
          deny: *up
          allow: [
            *failure, *backoff, *schedule, *exit, *postgres, *httpclient, *devstack, *fake, *background, *places,
            *mail, *outbox, *broker, *report, *delivery, *run, *mailing, *evidence, *cleanup, *reconcile, *clock, *monitor,
            *retention, *httpserver, *operator, *dashboard, *pageapi, *config, *app,
            &cli github.com/nightjar-run/nightjar/internal/cli,
            &demo github.com/nightjar-run/nightjar/internal/demo,
          ]
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: '_test\.go|internal/fake|bench/', linters: [gosec]}
formatters:
  enable: [goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nightjar-run]
