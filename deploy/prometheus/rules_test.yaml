# promtool test rules deploy/prometheus/rules_test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: one instance down is a warning, and all of them a page
    interval: 1m
    input_series:
      - {series: 'up{job="doomstop",instance="a"}', values: 0x30}
      - {series: 'up{job="doomstop",instance="b"}', values: 1x15 0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: DoomstopInstanceDown}
      - eval_time: 12m
        alertname: DoomstopInstanceDown
        exp_alerts:
          - exp_labels: {severity: warning, job: doomstop, instance: a}
            exp_annotations: {summary: "a is down."}
      - {eval_time: 12m, alertname: DoomstopDown}
      - eval_time: 20m
        alertname: DoomstopDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No doomstop processor is up, so no loop is being stopped."}

  - name: a burst of lag is not a page
    interval: 1m
    input_series:
      - {series: 'doomstop_lag_records{fold="session",partition="0"}', values: 0 50000 50000 0x6 8000x10}
      - {series: 'doomstop_lag_records{fold="session",partition="1"}', values: 0x9 8000x10}
    alert_rule_test:
      - {eval_time: 6m, alertname: DoomstopLagging}
      - eval_time: 17m
        alertname: DoomstopLagging
        exp_alerts:
          - exp_labels: {severity: critical, fold: session}
            exp_annotations: {summary: "The session fold is 16k records behind, so stops come late."}

  - name: commands slower than clients wait
    interval: 1m
    input_series:
      - {series: 'doomstop_event_to_command_seconds_bucket{le="0.25"}', values: 0+100x20 2090+90x20}
      - {series: 'doomstop_event_to_command_seconds_bucket{le="1"}', values: 0+100x41}
      - {series: 'doomstop_event_to_command_seconds_bucket{le="+Inf"}', values: 0+100x41}
    alert_rule_test:
      - {eval_time: 20m, alertname: DoomstopCommandsSlow}
      - eval_time: 40m
        alertname: DoomstopCommandsSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Over 1% of commands take longer than the 250 ms that clients wait for them."}

  - name: a rebalance fails a few checkpoints and restores once, and a fault keeps doing so
    interval: 1m
    input_series:
      - {series: 'doomstop_checkpoints_total{fold="session",result="failed"}', values: 0 12x19 12+10x40}
      - {series: 'doomstop_checkpoints_total{fold="session",result="landed"}', values: 0+60x61}
      - {series: 'doomstop_restore_seconds_count{fold="session"}', values: 0 12x19 12+10x40}
    alert_rule_test:
      - {eval_time: 12m, alertname: DoomstopCheckpointsFailing}
      - eval_time: 40m
        alertname: DoomstopCheckpointsFailing
        exp_alerts:
          - exp_labels: {severity: critical, fold: session}
            exp_annotations: {summary: "Checkpoints of the session fold keep failing."}
      - {eval_time: 40m, alertname: DoomstopRestoringOften}
      - eval_time: 60m
        alertname: DoomstopRestoringOften
        exp_alerts:
          - exp_labels: {severity: warning, fold: session}
            exp_annotations: {summary: "Partitions of the session fold have kept moving or restoring for half an hour."}

  - name: one dead letter is noticed, and then forgotten
    interval: 1m
    input_series:
      - {series: 'doomstop_dead_letters_total', values: 0x4 1x30}
    alert_rule_test:
      - {eval_time: 3m, alertname: DoomstopDeadLetters}
      - eval_time: 7m
        alertname: DoomstopDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Some events were unreadable, so their calls and cost were not counted."}
      - {eval_time: 25m, alertname: DoomstopDeadLetters}

  - name: a receiver that is down, and one that refuses
    interval: 1m
    input_series:
      - {series: 'doomstop_receiver_pending_alerts{receiver="slack",instance="a"}', values: 3x20}
      - {series: 'doomstop_receiver_pending_alerts{receiver="slack",instance="b"}', values: 0x20}
      - {series: 'doomstop_receiver_failures_total{receiver="slack",result="retried"}', values: 0+2x20}
      - {series: 'doomstop_receiver_failures_total{receiver="webhook",result="refused"}', values: 0x9 1x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: DoomstopReceiverStuck}
      - eval_time: 15m
        alertname: DoomstopReceiverStuck
        exp_alerts:
          - exp_labels: {severity: critical, receiver: slack}
            exp_annotations: {summary: "Alerts for the receiver slack have been queued for ten minutes."}
      - {eval_time: 5m, alertname: DoomstopReceiverRefusing}
      - eval_time: 15m
        alertname: DoomstopReceiverRefusing
        exp_alerts:
          - exp_labels: {severity: critical, receiver: webhook}
            exp_annotations: {summary: "The receiver webhook refused alerts, which are in the dead-letter topic."}

  - name: a partition that changes hands is not a page, and one that nobody answers is
    interval: 1m
    input_series:
      - {series: 'doomstop_input_partitions{fold="session",instance="a"}', values: 2x20}
      - {series: 'doomstop_unanswered_seconds{fold="session",partition="0",instance="a"}', values: 3x20}
      - {series: 'doomstop_unanswered_seconds{fold="session",partition="1",instance="a"}', values: 3+60x20}
      - {series: 'doomstop_unanswered_seconds{fold="session",partition="1",instance="b"}', values: 4x10 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: DoomstopNotAnswering}
      - eval_time: 13m
        alertname: DoomstopNotAnswering
        exp_alerts:
          - exp_labels: {severity: critical, fold: session}
            exp_annotations: {summary: "The session fold is not answering on 1 of its partitions, so their agents run unguarded."}

  - name: standing by for an earlier release is not a page, as long as that owns the partitions
    interval: 1m
    input_series:
      - {series: 'doomstop_input_partitions{fold="session",instance="new"}', values: 12x20}
      - {series: 'doomstop_partitions{fold="session",instance="old"}', values: 12x10 stale}
    alert_rule_test:
      - {eval_time: 9m, alertname: DoomstopNotAnswering}
      - eval_time: 13m
        alertname: DoomstopNotAnswering
        exp_alerts:
          - exp_labels: {severity: critical, fold: session}
            exp_annotations: {summary: "The session fold is not answering on 12 of its partitions, so their agents run unguarded."}

  - name: a topic that is missing pages, and one that was rebuilt is told of for an hour
    interval: 1m
    input_series:
      - {series: 'doomstop_topic_missing{topic="keys"}', values: 0x4 1x70}
      - {series: 'doomstop_topic_lost_timestamp_seconds{topic="stops"}', values: 0x4 300x70}
    alert_rule_test:
      - {eval_time: 3m, alertname: DoomstopTopicStuck}
      - {eval_time: 3m, alertname: DoomstopTopicLost}
      - eval_time: 7m
        alertname: DoomstopTopicStuck
        exp_alerts:
          - exp_labels: {severity: critical, topic: keys}
            exp_annotations: {summary: "The keys topic is missing or takes no writes."}
      - eval_time: 7m
        alertname: DoomstopTopicLost
        exp_alerts:
          - exp_labels: {severity: warning, topic: stops}
            exp_annotations: {summary: "The stops topic was deleted and made again. doomstop doctor says whether anything is lost."}
      - {eval_time: 70m, alertname: DoomstopTopicLost}
