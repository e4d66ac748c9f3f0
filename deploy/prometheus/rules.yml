# Nightjar evaluates its own alerts, so these rules pass them on and add the ones that it cannot raise about itself.
# Every worker and server reports the same state; max() makes that one alert.
groups:
  - name: nightjar
    rules:
      - alert: NightjarAlert
        expr: max by (name, nightjar_job) (nightjar_alert) == 1
        for: 1m
        annotations:
          summary: "{{ $labels.name }} fires. `nightjar alerts` says what to do."
      - alert: NightjarBlind
        expr: absent(nightjar_database_up == 1)
        for: 5m
        annotations:
          summary: No Nightjar process is up and able to read its database.
      - alert: NightjarDeadLetters
        expr: |
          sum(nightjar_worker_outcomes_total{class="dead_letter"})
            > (sum(nightjar_worker_outcomes_total{class="dead_letter"} offset 15m) or vector(0))
        annotations:
          summary: Messages that name no delivery are arriving. Is another database using this virtual host?
