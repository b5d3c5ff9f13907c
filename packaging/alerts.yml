# Alert rules for Prometheus. The first expects a scrape job named xmitq.
groups:
  - name: xmitq
    rules:
      - alert: XmitqAgentDown
        expr: up{job="xmitq"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The agent at {{ $labels.instance }} does not answer." }

      - alert: XmitqStoreClosed
        expr: xmitq_store_open + xmitq_standby == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The store of {{ $labels.instance }} is not open. `xmitq status` says why." }

      - alert: XmitqDiskLow
        expr: xmitq_disk_free_bytes < 1e9
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has less than 1 GB of disk left." }

      # A channel fixes most faults by itself, so this waits, and wakes nobody.
      - alert: XmitqChannelUnwell
        expr: xmitq_channel_well == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.channel }} between {{ $labels.instance }} and {{ $labels.partner }} is not well. `xmitq status` says why." }

      - alert: XmitqMessagesLate
        expr: xmitq_queue_oldest_age_seconds{type="transmission"} > 1800
        labels: { severity: critical }
        annotations: { summary: "A message has waited on {{ $labels.queue }} at {{ $labels.instance }} for over 30 minutes." }

      - alert: XmitqQueueNearlyFull
        expr: xmitq_queue_depth > 0.8 * xmitq_queue_max_depth
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.queue }} at {{ $labels.instance }} is over 80% full." }

      - alert: XmitqDeadLetters
        expr: xmitq_dead_letters > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} holds dead letters. `xmitq dlq list` says why." }

      - alert: XmitqExitFailing
        expr: increase(xmitq_exit_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "The exit {{ $labels.exit }} of {{ $labels.channel }} at {{ $labels.instance }} has crashed, hung or closed the channel." }

      - alert: XmitqCertificateExpiring
        expr: xmitq_certificate_expiry_timestamp_seconds{role!="crl"} - time() < 30 * 86400
        labels: { severity: warning }
        annotations: { summary: "The certificate {{ $labels.name }}, as seen at {{ $labels.instance }}, expires within 30 days." }

      - alert: XmitqListenerFull
        expr: xmitq_listener_well == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.protocol }} listener at {{ $labels.instance }} turns callers away." }

      # Dead letters make one warning, and have their own alert.
      - alert: XmitqWarning
        expr: xmitq_warnings > (xmitq_dead_letters > bool 0)
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "`xmitq status` has a warning on {{ $labels.instance }}." }
