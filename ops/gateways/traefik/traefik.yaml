# Traefik's static configuration. The routes are in quorumgate.yaml.
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8080
    asDefault: true
  # forwardAuth takes one address, so it calls Traefik itself, which spreads the
  # calls over the nodes. Keep this on loopback.
  quorumgate:
    address: 127.0.0.1:7400
    forwardedHeaders:
      trustedIPs: [127.0.0.1/32]

providers:
  file:
    filename: /etc/traefik/quorumgate.yaml

# The access log that `quorumgate evidence reconcile` reads.
accessLog:
  filePath: /var/log/traefik/quorumgate.log
  format: json
  fields:
    headers:
      names:
        Quorumgate-Request-Id: keep
        Quorumgate-Receipt: keep
