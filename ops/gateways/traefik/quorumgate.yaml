# Traefik 3.7 or later in front of an API. It calls quorumgate for every request.
# Fill in the addresses, the CA's path and the token, and keep the file private.
http:
  routers:
    api:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [quorumgate]
      service: backend
    # forwardAuth would respond with 401 to a body above its maxBodySize. This router responds with 413.
    quorumgate-oversized:
      entryPoints: [web]
      # The first condition must equal the rule of the router `api`.
      rule: PathPrefix(`/`) && HeaderRegexp(`Content-Length`, `^0*([5-9][0-9]{6}|[1-9][0-9]{7,})$`)
      priority: 1000000
      middlewares: [quorumgate-cors, quorumgate-body-limit, quorumgate]
      service: backend
    quorumgate:
      entryPoints: [quorumgate]
      rule: Path(`/v1/gate`) || Path(`/v1/request-id`)
      middlewares: [quorumgate-cors, quorumgate-retry]
      service: quorumgate
      observability: {accessLogs: false}

  middlewares:
    quorumgate:
      chain:
        middlewares: [quorumgate-add-token, quorumgate-request-id, quorumgate-ask, quorumgate-drop-token]
    quorumgate-add-token:
      headers:
        customRequestHeaders:
          Quorumgate-Token: GATEWAY_TOKEN
          # The log must not record a value that an end client sent.
          Quorumgate-Request-Id: ""
          Quorumgate-Receipt: ""
          # An upgraded connection could carry many calls for the cost of one request.
          Upgrade: ""
          # Strip an edge's signals, which only an end client could have sent here.
          Cf-Connecting-Ip: ""
          Cf-Ipcountry: ""
          Cf-Bot-Score: ""
          Cf-Verified-Bot: ""
          Cf-Ja3-Hash: ""
          Cf-Ja4: ""
          True-Client-Ip: ""
    # Traefik has no request id, so a node generates one. This call charges nothing.
    quorumgate-request-id:
      forwardAuth:
        address: http://127.0.0.1:7400/v1/request-id
        trustForwardHeader: false
        maxResponseBodySize: 4096
        authRequestHeaders: [Quorumgate-Token]
        authResponseHeaders: [Quorumgate-Request-Id]
    quorumgate-ask:
      forwardAuth:
        address: http://127.0.0.1:7400/v1/gate
        trustForwardHeader: false
        forwardBody: true
        # Traefik allocates this much for every request. Change it together with
        # quorumgate-oversized and quorumgate-body-limit.
        maxBodySize: 4999999
        maxResponseBodySize: 65536
        authResponseHeaders: [Quorumgate-Request-Id, Quorumgate-Receipt]
    quorumgate-drop-token:
      headers:
        customRequestHeaders:
          Quorumgate-Token: ""
    # Not for other routers: it also buffers responses, which breaks streaming.
    quorumgate-body-limit:
      buffering: {maxRequestBodyBytes: 4999999}
    # A rejected request never reaches the backend, which would add the CORS headers.
    quorumgate-cors:
      headers:
        customResponseHeaders:
          Access-Control-Allow-Origin: "*"
          Access-Control-Expose-Headers: >-
            Retry-After, Retry-After-Ms, X-Should-Retry, RateLimit, RateLimit-Policy, X-Request-Id, Request-Id
    # A retry has the same request id, so it is charged once.
    quorumgate-retry:
      retry:
        attempts: 5
        initialInterval: 500ms
        status: ["502-504"]
        timeout: 5s
        # maxBodySize is the bound.
        maxRequestBodyBytes: -1

  services:
    backend:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8000
    quorumgate:
      loadBalancer:
        serversTransport: quorumgate
        healthCheck: {path: /readyz, interval: 1s, timeout: 900ms}
        servers:
          - url: https://192.0.2.1:7410
          - url: https://192.0.2.2:7410
          - url: https://192.0.2.3:7410

  serversTransports:
    quorumgate:
      # Every node's certificate names localhost, and only nodes have one from this CA.
      rootCAs: [/etc/quorumgate/ca.pem]
      serverName: localhost
      forwardingTimeouts: {dialTimeout: 1s, responseHeaderTimeout: 4s}
