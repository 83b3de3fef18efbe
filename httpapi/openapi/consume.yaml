paths:
  /v1/consume:
    post:
      operationId: consume
      summary: Decide one request, and charge it if it passes
      security: [{gatewayToken: []}, {adminToken: []}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/ConsumeRequest"}}}
      responses:
        "200":
          description: PASS
          headers:
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimitPolicy"}
          content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}
        "429":
          description: FAIL. A limit denied the request, and nothing was charged.
          headers:
            RateLimit: {$ref: "#/components/headers/RateLimit"}
            RateLimit-Policy: {$ref: "#/components/headers/RateLimitPolicy"}
            Retry-After: {required: true, schema: {type: integer, minimum: 1}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/consume/batch:
    post:
      operationId: consumeBatch
      summary: Decide requests in order and independently
      security: [{gatewayToken: []}, {adminToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [requests]
              additionalProperties: false
              properties:
                requests: {type: array, maxItems: 1000, items: {$ref: "#/components/schemas/ConsumeRequest"}}
      responses:
        "200":
          description: A decision for each request, with the status that it would have had alone
          content:
            application/json:
              schema:
                type: object
                required: [decisions]
                properties:
                  decisions:
                    type: array
                    items:
                      required: [status]
                      oneOf: [{$ref: "#/components/schemas/Verdict"}, {$ref: "#/components/schemas/Problem"}]
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  headers:
    RateLimit:
      description: The verdict's limit, its units left (r), and on a denial the seconds to wait (t)
      required: true
      schema: {type: string, pattern: '^"[^"]+";r=\d+(;t=\d+)?$'}
    RateLimitPolicy:
      description: That limit's capacity (q), the seconds that a full refill takes (w), and its unit unless that is requests
      required: true
      schema: {type: string, pattern: '^"[^"]+";q=\d+;w=[1-9]\d*(;quorumgate-unit="cost")?$'}
  schemas:
    ConsumeRequest:
      description: It needs cost_units, or a route to derive the cost from. A null is read as an absent field.
      type: object
      required: [tenant_id, request_id]
      additionalProperties: false
      properties:
        tenant_id: {$ref: "#/components/schemas/Identifier"}
        principal_id: {$ref: "#/components/schemas/Identifier", description: Absent for an anonymous caller}
        request_id: {$ref: "#/components/schemas/Identifier", description: Charged once within the idempotency window}
        cost_units: {type: integer, format: int64, minimum: 1, maximum: 9007199254740}
        route: {$ref: "#/components/schemas/Identifier", description: The name of a route in the policy}
        body: {description: "The end client's body, as a string or the JSON value itself, for the route's cost rule. It excludes cost_units."}
        reserve: {type: boolean, description: "The cost is an estimate, which /v1/settle may correct"}
        model: {$ref: "#/components/schemas/Identifier"}
        session_id: {$ref: "#/components/schemas/Identifier"}
        api_key_id: {$ref: "#/components/schemas/Identifier"}
        authentication_receipt_sha256: {$ref: "#/components/schemas/SHA256"}
    Verdict:
      type: object
      required: [outcome, allowed, remaining_units, remaining_milliunits, decided_at_ms, replayed,
                 retry_after_ms, delay_ms, limit, tier, policy_version, receipt_sha256, ledger_position]
      properties:
        status: {type: integer, enum: [200, 429], description: Only in a batch}
        outcome: {type: string, enum: [PASS, FAIL]}
        allowed: {type: boolean}
        limit:
          type: string
          description: The denying limit with the longest wait or, on PASS, the one that admits the fewest more such requests
        remaining_units: {$ref: "#/components/schemas/Count"}
        remaining_milliunits: {$ref: "#/components/schemas/Count"}
        retry_after_ms: {$ref: "#/components/schemas/Count", description: The wait from decided_at_ms; 0 on PASS}
        delay_ms: {$ref: "#/components/schemas/Count", description: How long a leaky bucket asks that a PASS be held back}
        would_deny: {type: string, description: "The observed limits that would have denied the request, separated by commas"}
        decided_at_ms: {$ref: "#/components/schemas/TimeMs", description: Cluster time}
        replayed: {type: boolean, description: "This repeats an earlier verdict, and charged nothing"}
        tier: {type: string}
        policy_version: {$ref: "#/components/schemas/Count"}
        receipt_sha256: {$ref: "#/components/schemas/SHA256", description: The hash of this verdict's record}
        ledger_position: {$ref: "#/components/schemas/Count", description: Where that record stands in the ledger}
