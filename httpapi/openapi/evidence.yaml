paths:
  /v1/evidence:
    get:
      operationId: getEvidence
      summary: This node's ledger as it stands
      security: &admin [{adminToken: []}]
      responses:
        "200": {description: The ledger, content: {application/json: {schema: {$ref: "#/components/schemas/LedgerStatus"}}}}
        4XX: &rejected {$ref: "#/components/responses/Rejected"}
        "503": &unavailable {$ref: "#/components/responses/Unavailable"}
  /v1/evidence/build:
    get:
      operationId: getBuild
      summary: The program that this node runs, and its settings that bear on durability
      security: *admin
      responses:
        "200": {description: The build, content: {application/json: {schema: {$ref: "#/components/schemas/Build"}}}}
        4XX: *rejected
        "503": *unavailable
  /v1/evidence/pages:
    post:
      operationId: readEvidence
      summary: One page of records
      security: *admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/EvidenceQuery"}}}
      responses:
        "200":
          description: A record on each line, and last a signed page trailer whose `to` is the `from` of the next page
          content: {application/jsonl: {schema: {type: string}}}
        4XX: *rejected
        "503": *unavailable
  /v1/evidence/proofs/{position}:
    get:
      operationId: proveRecord
      summary: An RFC 6962 proof that a record is in the tree of a checkpoint
      security: *admin
      parameters: [{name: position, in: path, required: true, schema: {$ref: "#/components/schemas/Count"}}]
      responses:
        "200": {description: The proof, content: {application/json: {schema: {$ref: "#/components/schemas/Proof"}}}}
        4XX: *rejected
        "503": *unavailable
  /v1/evidence/followers/{name}:
    parameters: [{name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Identifier"}}]
    put:
      operationId: noteFollower
      summary: Say how far an archive has stored the ledger
      security: *admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Follower"}}}
      responses: &done {"204": {description: Done}, 4XX: *rejected, "503": *unavailable}
    delete: {operationId: forgetFollower, summary: Forget an archive, security: *admin, responses: *done}
components:
  schemas:
    LedgerStatus:
      type: object
      required: [records, root]
      properties:
        records: &count {$ref: "#/components/schemas/Count"}
        root: {type: string, description: The tree's hash in base64}
        oldest_position: *count
        oldest_at_ms: &time {$ref: "#/components/schemas/TimeMs"}
        bytes: *count
        max_bytes: *count
        max_age_ms: *count
        errors: *count
        dropped_errors: *count
        pruned_denials: *count
        gaps: {type: array, items: {type: object, properties: {from: *count, to: *count}}}
        followers: {type: array, items: {$ref: "#/components/schemas/Follower"}}
        warnings: &texts {type: array, items: {type: string}}
        node: {type: string, description: Not in a status}
        origin: {type: string, description: The ledger's name. Not in a status}
        checkpoint: {type: string, description: A signed C2SP checkpoint. Not in a status}
    Follower:
      type: object
      required: [position]
      properties:
        name: {type: string}
        position: {$ref: "#/components/schemas/Count", description: The first record that it has not stored}
        seen_at_ms: *time
    EvidenceQuery:
      type: object
      properties:
        log: {type: string, enum: [ledger, errors]}
        from: *count
        to: {$ref: "#/components/schemas/Count", description: Exclusive. Without it the page may reach the end}
        continues: {type: boolean, description: An earlier page of the same export ended at from}
        known_policies: {type: array, items: *count, description: Positions of policies that need not be sent again}
        follow: {type: boolean, description: The export has no end}
        error_logs: *texts
        missing_error_logs: *texts
        error_log_ends: {type: object, additionalProperties: *count, description: "For each node, the end position of its ERROR outcomes in the earlier pages"}
        filter:
          type: object
          properties:
            since_ms: *time
            until_ms: *time
            tenant_id_sha256: &digest {$ref: "#/components/schemas/SHA256"}
            principal_id_sha256: *digest
            request_id_sha256: *digest
            receipt_sha256: *digest
    Proof:
      type: object
      required: [position, hashes, checkpoint]
      properties: {position: *count, hashes: *texts, checkpoint: {type: string}}
    Build:
      type: object
      required: [node, version, executable_sha256]
      properties:
        node: {type: string}
        version: {type: string}
        go_version: {type: string}
        executable_sha256: *digest
        code: {type: object, additionalProperties: {type: integer}, description: The version of each part that a decision depends on}
        election_timeout_ms: *count
        deadline_ms: *count
        snapshot_bytes: *count
