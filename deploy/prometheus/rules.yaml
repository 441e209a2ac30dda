# Alerts about doomstop itself. Its alerts about agents go straight to its receivers.
# docs/runbook.md says what to do about each. The processors' scrape job must be named doomstop,
# and the gateways' anything else. Scrape both every 15 s or more often, and every outage pages within
# two minutes.
groups:
  - name: doomstop
    interval: 10s
    rules:
      - alert: DoomstopDown
        expr: absent(up{job="doomstop"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No doomstop processor is up, so no loop is being stopped.

      # It counts the partitions that are being answered, so it needs no guess at why another is not.
      # A processor of an earlier release, in an upgrade, says only how many it owns.
      - alert: DoomstopNotAnswering
        expr: |
          max by (fold) (doomstop_input_partitions) - sum by (fold) (
            max by (fold, partition) (doomstop_unanswered_seconds < bool 20)
            or (doomstop_partitions unless on (instance) doomstop_input_partitions)
            or doomstop_input_partitions * 0
          ) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.fold }} fold is not answering on {{ $value }} of its partitions, so their agents run unguarded."

      - alert: DoomstopRefusingEvents
        expr: sum(increase(doomstop_unavailable_requests_total[35s])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Runtimes keep getting 503, because Kafka does not take their events.

      - alert: DoomstopGatewayCutOff
        expr: doomstop_gateway_unheard_seconds > 20
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The gateway {{ $labels.instance }} cannot read commands from Kafka, so it stops no loop."

      - alert: DoomstopTopicStuck
        expr: max by (topic) (doomstop_unpublished_seconds) > 20 or max by (topic) (doomstop_topic_missing) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.topic }} topic is missing or takes no writes."

      - alert: DoomstopTopicLost
        expr: time() - max by (topic) (doomstop_topic_lost_timestamp_seconds > 0) < 3600
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.topic }} topic was deleted and made again. doomstop doctor says whether anything is lost."

      - alert: DoomstopInstanceDown
        expr: up{job="doomstop"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down."

      - alert: DoomstopLagging
        expr: sum by (fold) (doomstop_lag_records) > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.fold }} fold is {{ $value | humanize }} records behind, so stops come late."

      - alert: DoomstopCommandsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(doomstop_event_to_command_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of commands take longer than the 250 ms that clients wait for them.

      - alert: DoomstopCheckpointsFailing
        expr: sum by (fold) (increase(doomstop_checkpoints_total{result="failed"}[5m])) > 5
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Checkpoints of the {{ $labels.fold }} fold keep failing."

      - alert: DoomstopRestoringOften
        expr: sum by (fold) (increase(doomstop_restore_seconds_count[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Partitions of the {{ $labels.fold }} fold have kept moving or restoring for half an hour."

      - alert: DoomstopDeadLetters
        expr: sum(increase(doomstop_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Some events were unreadable, so their calls and cost were not counted.

      - alert: DoomstopReceiverStuck
        expr: max by (receiver) (doomstop_receiver_pending_alerts) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Alerts for the receiver {{ $labels.receiver }} have been queued for ten minutes."

      - alert: DoomstopReceiverRefusing
        expr: sum by (receiver) (increase(doomstop_receiver_failures_total{result="refused"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The receiver {{ $labels.receiver }} refused alerts, which are in the dead-letter topic."
