# Three nodes on one host. docs/how-to/deploy.md explains how to use this file.
name: quorumgate

x-common: &common
  image: ${QUORUMGATE_IMAGE:-quorumgate}
  # The cluster directory is readable only by its owner.
  user: ${QUORUMGATE_USER:?set QUORUMGATE_USER to the uid:gid that owns this directory}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-node: &node
  <<: *common
  restart: unless-stopped
  # At least shutdown_timeout + 10 s.
  stop_grace_period: 30s
  environment:
    QUORUMGATE_DATA_DIR: /etc/quorumgate/data
  ulimits:
    nofile: 65536

services:
  n1:
    <<: *node
    volumes: [{type: bind, source: ./quorumgate-cluster/n1, target: /etc/quorumgate}]
    ports: ["127.0.0.1:7410:7410"]
  n2:
    <<: *node
    volumes: [{type: bind, source: ./quorumgate-cluster/n2, target: /etc/quorumgate}]
    ports: ["127.0.0.1:7413:7410"]
  n3:
    <<: *node
    volumes: [{type: bind, source: ./quorumgate-cluster/n3, target: /etc/quorumgate}]
    ports: ["127.0.0.1:7416:7410"]

  # docker compose run --rm cli status
  cli:
    <<: *common
    profiles: [cli]
    working_dir: /work
    # `evidence reconcile` sorts large logs here.
    tmpfs: ["/tmp:mode=1777"]
    volumes: [{type: bind, source: ., target: /work}]
    command: [status]
