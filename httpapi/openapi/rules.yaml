paths:
  /v1/rules:
    get:
      operationId: listRules
      summary: The policy's rules and then the restrictions, with every change made before the call
      security: [{viewerToken: []}, {adminToken: []}]
      responses:
        "200":
          description: The active rules
          content:
            application/json:
              schema:
                type: object
                required: [cluster_time_ms, max_duration_ms, rules]
                properties:
                  cluster_time_ms: {$ref: "#/components/schemas/TimeMs"}
                  max_duration_ms: {$ref: "#/components/schemas/Count", description: The longest that a restriction may last}
                  rules: {type: array, items: {$ref: "#/components/schemas/Rule"}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/restrictions:
    put:
      operationId: addRestriction
      summary: Activate a rule for a limited time
      description: An admin replaces a restriction of the same name. A detector may only extend its own, unchanged. Counters are kept.
      security: [{detectorToken: []}, {adminToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [rule, duration_ms]
              additionalProperties: false
              properties:
                rule: {type: string, maxLength: 32768, description: "One rule, in YAML or JSON"}
                duration_ms: {type: integer, format: int64, minimum: 1}
      responses:
        "200": {$ref: "#/components/responses/RestrictionChange"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/restrictions/{name}:
    delete:
      operationId: liftRestriction
      summary: End a restriction now
      security: [{adminToken: []}]
      parameters: [{name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Identifier"}}]
      responses:
        "200": {$ref: "#/components/responses/RestrictionChange"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/restrictions/{name}/expiry:
    put:
      operationId: renewRestriction
      summary: Make a restriction end so long from now, keeping its counters
      security: [{adminToken: []}]
      parameters: [{name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Identifier"}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [duration_ms]
              additionalProperties: false
              properties:
                duration_ms: {type: integer, format: int64, minimum: 1}
      responses:
        "200": {$ref: "#/components/responses/RestrictionChange"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/backends/{name}:
    put:
      operationId: reportBackend
      summary: Report a backend's health to the rules that follow it
      security: [{gatewayToken: []}, {adminToken: []}]
      parameters: [{name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Identifier"}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              minProperties: 1
              additionalProperties: false
              properties:
                latency_ms: {type: number, minimum: 0}
                error_rate: {type: number, minimum: 0, maximum: 1}
                queue_depth: {type: number, minimum: 0}
      responses:
        "200":
          description: The report is committed
          content:
            application/json:
              schema:
                type: object
                required: [backend, changed_at_ms]
                properties:
                  backend: {type: string}
                  changed_at_ms: {$ref: "#/components/schemas/TimeMs"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  responses:
    RestrictionChange:
      description: Every node obeys the change. Its times are cluster times.
      content:
        application/json:
          schema:
            type: object
            required: [name, changed_at_ms]
            properties:
              name: {type: string}
              changed_at_ms: {$ref: "#/components/schemas/TimeMs"}
              expires_at_ms: {$ref: "#/components/schemas/TimeMs", description: Absent once it is lifted}
              warnings: {type: array, items: {type: string}}
  schemas:
    Rule:
      type: object
      required: [name, action, summary]
      properties:
        name: {type: string}
        action: {type: string, enum: [throttle, observe, block]}
        summary: {type: string, description: The whole rule in one line}
        warnings: {type: array, items: {type: string}}
        rate_percent: {type: number, description: The share of its refill that backend feedback leaves it}
        text: {type: string, description: A restriction as it was sent}
        token: {type: string, description: The name of the token that added the restriction}
        expires_at_ms: {$ref: "#/components/schemas/TimeMs"}
    ConsumeRequest:
      properties:
        attributes:
          description: "Values that rules can count by, such as a login name. They are stored only as digests."
          type: object
          maxProperties: 16
          additionalProperties: {type: string, maxLength: 1024}
        signals:
          description: What the edge or the gateway observed. Stale signals count as missing.
          type: object
          additionalProperties: false
          properties:
            ip: {type: string}
            asn: {type: integer, format: int64, minimum: 0, maximum: 4294967295}
            ja3: {type: string, maxLength: 256}
            ja4: {type: string, maxLength: 256}
            country: {type: string, description: An ISO 3166 code of two letters}
            user_agent: {type: string}
            bot_score: {type: integer, minimum: 0, maximum: 99, description: "1 is a bot, 99 a person, and 0 not evaluated"}
            verified_bot: {type: boolean}
            observed_at_ms: {$ref: "#/components/schemas/TimeMs", description: "A Unix time, by default now"}
