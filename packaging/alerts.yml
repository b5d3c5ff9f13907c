# Alert rules for Prometheus. XmitqAgentDown expects a scrape job named xmitq.
groups:
  - name: xmitq
    rules:
      - alert: XmitqAgentDown
        expr: up{job="xmitq"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The agent at {{ $labels.instance }} is not responding to Prometheus." }

      - alert: XmitqStoreClosed
        expr: xmitq_store_open + xmitq_standby == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "The store of the agent at {{ $labels.instance }} is not open. Run `xmitq status` on that agent to see why." }

      - alert: XmitqDiskLow
        expr: xmitq_disk_free_bytes < 1e9
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The agent at {{ $labels.instance }} has less than 1 GB of free disk space for its store." }

      # A channel recovers from most faults by itself, so this alert waits, and is only a warning.
      - alert: XmitqChannelUnwell
        expr: xmitq_channel_well == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Channel {{ $labels.channel }} between {{ $labels.instance }} and partner {{ $labels.partner }} is unhealthy. Run `xmitq status` on the agent to see why." }

      - alert: XmitqMessagesLate
        expr: xmitq_queue_oldest_age_seconds{type="transmission"} > 1800
        labels: { severity: critical }
        annotations: { summary: "A message has been waiting on transmission queue {{ $labels.queue }} at {{ $labels.instance }} for more than 30 minutes." }

      - alert: XmitqQueueNearlyFull
        expr: xmitq_queue_depth > 0.8 * xmitq_queue_max_depth
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Queue {{ $labels.queue }} at {{ $labels.instance }} is more than 80% full." }

      - alert: XmitqDeadLetters
        expr: xmitq_dead_letters > 0
        labels: { severity: warning }
        annotations: { summary: "The agent at {{ $labels.instance }} has dead letters. Run `xmitq dlq list` on that agent to see the reason for each." }

      - alert: XmitqExitFailing
        expr: increase(xmitq_exit_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: "Exit {{ $labels.exit }} of channel {{ $labels.channel }} at {{ $labels.instance }} crashed, hung or closed the channel in the last 15 minutes." }

      - alert: XmitqCertificateExpiring
        expr: xmitq_certificate_expiry_timestamp_seconds{role!="crl"} - time() < 30 * 86400
        labels: { severity: warning }
        annotations: { summary: "The certificate {{ $labels.name }}, reported by the agent at {{ $labels.instance }}, expires within 30 days or has already expired." }

      - alert: XmitqListenerFull
        expr: xmitq_listener_well == 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.protocol }} listener at {{ $labels.instance }} is refusing new connections, because it has reached `max_connections`." }

      # Dead letters cause one warning. This rule ignores it, because XmitqDeadLetters reports them.
      - alert: XmitqWarning
        expr: xmitq_warnings > (xmitq_dead_letters > bool 0)
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The agent at {{ $labels.instance }} reports a warning. Run `xmitq status` on that agent to see it." }
