version: "2"
overrides:
  go:
    rename:
      nightjar_run: Run
      nightjar_page: Page
      nightjar_source: source
    overrides:
      - {db_type: timestamptz, go_type: time.Time}
      - {db_type: timestamptz, nullable: true, go_type: {import: time, type: Time, pointer: true}}
      - {db_type: pg_catalog.interval, go_type: time.Duration}
      - {db_type: interval, go_type: time.Duration}
      - {db_type: pg_catalog.int4, go_type: int}
      - {db_type: integer, go_type: int}
      - {db_type: uuid, go_type: github.com/google/uuid.UUID}
      - {db_type: uuid, nullable: true, go_type: github.com/google/uuid.NullUUID}
      - {db_type: date, go_type: github.com/nightjar-run/nightjar/internal/schedule.Date}
sql:
  - &package
    engine: postgresql
    schema: [internal/postgres/sql/create_schema.sql, internal/postgres/migrations]
    queries: internal/postgres/queries
    gen:
      go: &go
        out: internal/postgres
        sql_package: pgx/v5
        omit_unused_structs: true
        omit_sqlc_version: true
        emit_json_tags: true
        emit_pointers_for_null_types: true
        emit_empty_slices: true
        output_db_file_name: db.part.go
        output_models_file_name: models.part.go
        output_files_suffix: .part
  - <<: *package
    queries: internal/outbox/queries
    gen: {go: {<<: *go, out: internal/outbox}}
  - <<: *package
    queries: internal/delivery/queries
    gen:
      go:
        <<: *go
        out: internal/delivery
        overrides:
          - {column: nightjar.deliveries.state, go_type: {type: State}}
          - {column: nightjar.deliveries.class, go_type: github.com/nightjar-run/nightjar/internal/mail.Class}
          - {column: nightjar.attempts.class, go_type: github.com/nightjar-run/nightjar/internal/mail.Class}
          - {column: nightjar.mailings.kind, go_type: github.com/nightjar-run/nightjar/internal/report.Kind}
          - {column: nightjar.mailings.template, go_type: github.com/nightjar-run/nightjar/internal/report.Template}
          - {column: nightjar.mailings.shared, go_type: github.com/nightjar-run/nightjar/internal/report.Data}
  - <<: *package
    queries: internal/run/queries
    gen:
      go:
        <<: *go
        out: internal/run
        overrides:
          - {column: nightjar.runs.kind, go_type: {type: KindName}}
          - {column: nightjar.runs.state, go_type: {type: State}}
          - {column: nightjar.runs.counts, go_type: {type: Counts}}
          - {column: nightjar.runs.rule_text, go_type: {type: RuleText}}
          - {column: nightjar.pages.kind, go_type: {type: PageKind}}
          - {column: nightjar.pages.stage, go_type: {type: Stage}}
          - {column: nightjar.pages.state, go_type: {type: PageState}}
          - {column: nightjar.pages.counts, go_type: {type: Counts}}
          - {column: nightjar.pages.history, go_type: {type: PastAttempt, slice: true}}
  - <<: *package
    queries: internal/places/queries
    gen:
      go:
        <<: *go
        out: internal/places
        overrides:
          - {column: nightjar.places.state, go_type: {type: state}}
  - <<: *package
    queries: internal/mailing/queries
    gen:
      go:
        <<: *go
        out: internal/mailing
        overrides:
          - {column: nightjar.unmailed.kind, go_type: github.com/nightjar-run/nightjar/internal/report.Kind}
  - <<: *package
    queries: internal/cleanup/queries
    gen: {go: {<<: *go, out: internal/cleanup}}
  - <<: *package
    queries: internal/reconcile/queries
    gen:
      go:
        <<: *go
        out: internal/reconcile
        overrides:
          - {column: nightjar.sources.side, go_type: {type: side}}
          - {column: nightjar.sources.state, go_type: {type: sourceState}}
          - {column: nightjar.unmatched.side, go_type: {type: side}}
          - {column: nightjar.chunks.times, go_type: {type: instants}}
          - {column: nightjar.chunks.hashes, go_type: {type: int32, slice: true}}
          - {column: nightjar.unmatched.hash, go_type: int32}
  - <<: *package
    queries: internal/monitor/queries
    gen:
      go:
        <<: *go
        out: internal/monitor
        overrides:
          - {column: nightjar.runs.kind, go_type: github.com/nightjar-run/nightjar/internal/run.KindName}
          - {column: nightjar.runs.state, go_type: github.com/nightjar-run/nightjar/internal/run.State}
          - {column: nightjar.runs.counts, go_type: github.com/nightjar-run/nightjar/internal/run.Counts}
          - {column: nightjar.runs.rule_text, go_type: github.com/nightjar-run/nightjar/internal/run.RuleText}
          - {column: nightjar.notices.name, go_type: {type: AlertName}}
