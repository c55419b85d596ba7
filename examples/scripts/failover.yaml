# Two upstreams for a gateway: /primary/v1 is down, and /backup/v1 is a strict vendor.
upstreams:
  primary:
    steps:
      - {error: 503, times: always}
  backup:
    key: backup-key
