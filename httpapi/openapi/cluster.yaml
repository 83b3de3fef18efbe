paths:
  /healthz:
    get:
      operationId: getHealth
      summary: Whether the process runs
      security: []
      responses:
        "200": &yes {description: It does, content: {text/plain: {schema: {type: string}}}}
    head: {operationId: headHealth, security: [], responses: {"200": {description: The process runs}}}
  /readyz:
    get:
      operationId: getReadiness
      summary: Whether the node is in touch with a quorum, and caught up
      security: []
      responses:
        "200": *yes
        "503": {$ref: "#/components/responses/Unavailable"}
    head: {operationId: headReadiness, security: [], responses: {"200": {description: Ready}, "503": {description: Not ready}}}
  /v1/status:
    get:
      operationId: getStatus
      summary: The cluster as this node sees it, with or without a quorum
      parameters:
        - {name: local, in: query, description: Ask no other node, schema: {type: boolean}}
        - {name: digest, in: query, description: Add each node's state_digest. Needs an admin token, schema: {type: boolean}}
      responses: &status
        "200": {description: The cluster, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/members/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    put:
      operationId: addMember
      summary: Admit a running, empty node, which votes once it has caught up
      security: [{adminToken: []}]
      responses: *status
    delete:
      operationId: removeMember
      summary: Remove a node, unless that would lose the quorum
      security: [{adminToken: []}]
      responses: *status
  /v1/leader:
    put:
      operationId: transferLeadership
      summary: Make the named voter lead or, without a name, any other
      security: [{adminToken: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, additionalProperties: false, properties: {name: {type: string}}}}}
      responses: *status
components:
  schemas:
    Status:
      type: object
      required: [leader, nodes]
      properties:
        leader: {type: string, description: "A node's name, or empty"}
        nodes: {type: array, items: {$ref: "#/components/schemas/NodeStatus"}}
    NodeStatus:
      type: object
      required: [name, id, url, role, member, voter, ready]
      properties:
        name: {type: string}
        id: {type: string, description: The Raft id of the node's data directory}
        url: {type: string}
        role: {type: string, enum: [leader, follower, candidate, unreachable]}
        member: {type: boolean}
        voter: {type: boolean}
        ready: {type: boolean}
        problem: {type: string, description: Why the node is not ready}
        warnings: {type: array, items: {type: string}, description: "What to see to before it stops the node, such as a certificate near its end"}
        version: {type: string}
        keys: {$ref: "#/components/schemas/NodeKeys"}
        term: &count {$ref: "#/components/schemas/Count"}
        applied_index: *count
        snapshot_index: *count
        history_digest: {type: string, description: The same on all nodes at one applied_index}
        state_digest: {type: string, description: The same on all nodes at one state_index}
        state_index: *count
        cluster_time_ms: {$ref: "#/components/schemas/TimeMs"}
        level: {$ref: "#/components/schemas/Count", description: The newest level of commands that the node understands}
        cluster_level: {$ref: "#/components/schemas/Count", description: The level that the cluster has reached. It rises once every member understands the next}
        policy_version: *count
        buckets: *count
        requests: *count
        entitlements: *count
        ledger: {$ref: "#/components/schemas/LedgerStatus"}
    NodeKeys:
      type: object
      description: The certificates and gossip keys in use, each as the first 16 hex digits of its SHA-256
      required: [certificate, issuer, trusted_cas, expires_at_ms, gossip_keys]
      properties:
        certificate: {type: string}
        issuer: {type: string}
        trusted_cas: {type: array, items: {type: string}}
        expires_at_ms: {$ref: "#/components/schemas/TimeMs", description: When the certificate or its issuer ends}
        gossip_keys: {type: array, items: {type: string}, description: "All decrypt, and the first encrypts"}
