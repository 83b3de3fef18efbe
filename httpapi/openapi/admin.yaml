paths:
  /v1/policy:
    get:
      operationId: getPolicy
      summary: The active policy
      security: [{viewerToken: []}, {adminToken: []}]
      responses: &policy
        "200": {description: The policy, content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
    put:
      operationId: applyPolicy
      summary: Apply a signed policy
      security: [{adminToken: []}]
      requestBody:
        description: A DSSE envelope, as `quorumgate policy sign` writes it
        required: true
        content: {application/json: {schema: {type: object, required: [payloadType, payload, signatures]}}}
      responses: *policy
components:
  schemas:
    Policy:
      type: object
      required: [version, sha256, text, envelope]
      properties:
        version: {$ref: "#/components/schemas/Count"}
        sha256: {$ref: "#/components/schemas/SHA256"}
        text: {type: string, description: The policy as it was signed}
        envelope: {type: string}
        changed_at_ms: {$ref: "#/components/schemas/TimeMs", description: Only after a PUT}
