paths:
  /v1/tokens:
    get:
      operationId: listTokens
      summary: Every API token, by its digests
      security: &admin [{adminToken: []}]
      responses: &tokens
        "200":
          description: The current tokens
          content:
            application/json:
              schema: {type: object, required: [tokens], properties: {tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/tokens/{name}:
    parameters: [{name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Identifier"}}]
    put:
      operationId: setToken
      summary: Add or replace a token
      security: *admin
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}
      responses: *tokens
    delete: {operationId: revokeToken, summary: End a token on every node, security: *admin, responses: *tokens}
  /v1/policy/keys:
    get:
      operationId: getPolicyKeys
      summary: The keys that may sign a policy
      security: *admin
      responses: &keys
        "200":
          description: The current keys
          content: &policyKeys {application/json: {schema: {$ref: "#/components/schemas/PolicyKeys"}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
    put:
      operationId: rotatePolicyKeys
      summary: Replace those keys
      security: *admin
      requestBody: {required: true, content: *policyKeys}
      responses: *keys
components:
  schemas:
    Token:
      type: object
      required: [role, sha256]
      properties:
        name: {type: string, description: Taken from the path in a PUT}
        role: {type: string, enum: [gateway, detector, viewer, admin]}
        sha256: {type: array, items: {$ref: "#/components/schemas/SHA256"}, description: Several while the token is being rotated}
    PolicyKeys:
      type: object
      required: [generation, keys]
      properties:
        generation: {$ref: "#/components/schemas/Count", description: Rises by one with each change}
        keys: {type: array, items: {type: string, description: An Ed25519 public key in base64}}
        signature:
          type: string
          description: In a PUT, in base64, made with a current key, over the lines `quorumgate policy keys v1`, the generation, and each key in hex
