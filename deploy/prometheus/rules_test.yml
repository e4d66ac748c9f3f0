rule_files: [rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'nightjar_alert{name="run_held", nightjar_job="previews", instance="a"}', values: 0 0 1 1 1 0}
      - {series: 'nightjar_alert{name="run_held", nightjar_job="previews", instance="b"}', values: 0 0 1 1 1 0}
      - {series: 'nightjar_database_up{instance="a"}', values: 1x10 0x20}
      - {series: 'nightjar_worker_outcomes_total{class="dead_letter"}', values: _x4 2x30}
    alert_rule_test:
      - {eval_time: 1m, alertname: NightjarAlert}
      - eval_time: 4m
        alertname: NightjarAlert
        exp_alerts:
          - exp_labels: {name: run_held, nightjar_job: previews}
            exp_annotations: {summary: "run_held fires. `nightjar alerts` says what to do."}
      - {eval_time: 5m, alertname: NightjarAlert}
      - {eval_time: 10m, alertname: NightjarBlind}
      - eval_time: 17m
        alertname: NightjarBlind
        exp_alerts:
          - exp_annotations: {summary: No Nightjar process is up and able to read its database.}
      - eval_time: 5m
        alertname: NightjarDeadLetters
        exp_alerts:
          - exp_annotations: {summary: "Messages that name no delivery are arriving. Is another database using this virtual host?"}
      - {eval_time: 25m, alertname: NightjarDeadLetters}
