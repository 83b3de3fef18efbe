paths:
  /v1/settle:
    post:
      operationId: settle
      summary: Give the real cost of a reserved request, once
      security: [{gatewayToken: []}, {adminToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [tenant_id, request_id, cost_units]
              additionalProperties: false
              properties:
                tenant_id: {$ref: "#/components/schemas/Identifier"}
                principal_id: {$ref: "#/components/schemas/Identifier"}
                request_id: {$ref: "#/components/schemas/Identifier"}
                cost_units: {type: integer, format: int64, minimum: 0, maximum: 9007199254740}
      responses:
        "200": {description: The reservation is closed, content: {application/json: {schema: {$ref: "#/components/schemas/Settlement"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/usage:
    get:
      operationId: getUsage
      summary: A caller's balances after every earlier decision, spending nothing
      security: [{gatewayToken: []}, {viewerToken: []}, {adminToken: []}]
      parameters:
        - {name: tenant_id, in: query, required: true, schema: {$ref: "#/components/schemas/Identifier"}}
        - {name: principal_id, in: query, description: Absent for anonymous callers, schema: {$ref: "#/components/schemas/Identifier"}}
        - {name: api_key_id, in: query, schema: {$ref: "#/components/schemas/Identifier"}}
        - {name: session_id, in: query, schema: {$ref: "#/components/schemas/Identifier"}}
      responses:
        "200": {description: The balances, content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  schemas:
    Settlement:
      type: object
      required: [reserved_units, cost_units, refunded_milliunits, remaining_units, remaining_milliunits, settled_at_ms, replayed,
                 receipt_sha256, ledger_position]
      properties:
        reserved_units: &count {$ref: "#/components/schemas/Count"}
        cost_units: *count
        refunded_milliunits: {$ref: "#/components/schemas/Count", description: What the base limit got back}
        remaining_units: {$ref: "#/components/schemas/Count", description: Of the base limit}
        remaining_milliunits: *count
        settled_at_ms: {$ref: "#/components/schemas/TimeMs", description: Cluster time}
        replayed: {type: boolean}
        receipt_sha256: {$ref: "#/components/schemas/SHA256"}
        ledger_position: *count
    Usage:
      type: object
      required: [tenant_id, tier, policy_version, at_ms, limits]
      properties:
        tenant_id: {$ref: "#/components/schemas/Identifier"}
        principal_id: {$ref: "#/components/schemas/Identifier"}
        tier: {type: string}
        policy_version: *count
        at_ms: {$ref: "#/components/schemas/TimeMs", description: Cluster time}
        limits: {type: array, items: {$ref: "#/components/schemas/LimitUsage"}}
    LimitUsage:
      type: object
      required: [name, algorithm, counts, per, observe, capacity_units, remaining_units, remaining_milliunits, spent_milliunits, full_in_ms]
      properties:
        name: {type: string}
        algorithm: {type: string, enum: [token_bucket, leaky_bucket, fixed_window, sliding_log, sliding_counter]}
        counts: {type: string, enum: [cost, requests]}
        per: {type: string, enum: [principal, tenant, api_key, session]}
        observe: {type: boolean}
        capacity_units: *count
        remaining_units: *count
        remaining_milliunits: *count
        spent_milliunits: {$ref: "#/components/schemas/Count", description: It may be above the capacity}
        full_in_ms: *count
