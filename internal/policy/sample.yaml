# A sample policy. To change it, raise `version` and run
# `quorumgate policy apply FILE`. What callers have spent stays spent.
version: 1

# A repeated request id gets its first verdict for this long, free of charge.
idempotency_window: 60s

# Least privileged first. Callers are on the first tier until
# `quorumgate entitle TENANT [PRINCIPAL] TIER` moves them.
tiers:
  - name: free
    limits:
      # Every principal pays `base` on every route. This one is small and slow,
      # so that you can reach it by hand: three requests that cost 500, then
      # one more every 20 minutes.
      - {name: base, capacity: 1500, refill: 1500/1h}
      # Counts requests, whatever they cost.
      - {name: requests, counts: requests, capacity: 10, refill: 1/s}
      # Shared by all the principals of a tenant.
      - {name: tenant, per: tenant, capacity: 50000, refill: 50000/1m}
  - name: pro
    limits:
      - {name: base, capacity: 90000, refill: 90000/1m}
      - {name: requests, counts: requests, capacity: 100, refill: 20/s}
      - {name: tenant, per: tenant, capacity: 900000, refill: 900000/1m}

# A request can name a route instead of giving its own cost.
routes:
  - name: chat
    match: {method: POST, path: /v1/chat/completions}
    cost: 500
    # Behind a gateway, a request without a valid API key or token gets 401.
    # `quorumgate key create TENANT PRINCIPAL` prints a key.
    require_identity: true
  # Every other path. Without this route, the settings under `unmatched` apply.
  - {name: other, match: {path: /*}, cost: 1, require_identity: true}
