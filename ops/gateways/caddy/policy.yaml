# Add this to the policy, and give each of your routes `require_identity: true` too.
unmatched: {require_identity: true}

# A browser sends no credential with a CORS preflight.
exempt_preflights: true

# "gateway" is the name of the token that Caddy uses.
gateways:
  gateway:
    request_id_header: X-Request-Id
    client_address_header: X-Real-Ip
