paths:
  /v1/keys:
    put:
      operationId: addKeys
      summary: Add API keys, all or none
      description: A key that the cluster already has stays as it is, also when it is revoked.
      security: [{adminToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [keys]
              additionalProperties: false
              properties:
                keys: {type: array, minItems: 1, maxItems: 10000, items: {$ref: "#/components/schemas/NewKey"}}
      responses:
        "200":
          description: The keys, counted by what they were before the call
          content:
            application/json:
              schema:
                type: object
                required: [added, present, revoked, changed_at_ms]
                properties:
                  added: {$ref: "#/components/schemas/Count"}
                  present: {$ref: "#/components/schemas/Count"}
                  revoked: {$ref: "#/components/schemas/Count"}
                  changed_at_ms: {$ref: "#/components/schemas/TimeMs"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: listKeys
      summary: A page of keys in order of id, with every change made before the call
      security: [{adminToken: []}]
      parameters:
        - {name: tenant_id, in: query, schema: {$ref: "#/components/schemas/Identifier"}}
        - {name: from, in: query, description: The `next` of the page before, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [keys]
                properties:
                  keys: {type: array, items: {$ref: "#/components/schemas/Key"}}
                  next: {type: string, description: Absent on the last page}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/keys/revoke:
    post:
      operationId: revokeKeys
      summary: End many keys in one step
      description: An unknown id is reported, and does not keep the other keys from being revoked.
      security: [{adminToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [ids]
              additionalProperties: false
              properties:
                ids: {type: array, minItems: 1, maxItems: 10000, items: {$ref: "#/components/schemas/Identifier"}}
      responses:
        "200":
          description: The ids, counted by what they were before the call
          content:
            application/json:
              schema:
                type: object
                required: [revoked, already_revoked, unknown_indexes, changed_at_ms]
                properties:
                  revoked: {$ref: "#/components/schemas/Count"}
                  already_revoked: {$ref: "#/components/schemas/Count"}
                  unknown_indexes: {type: array, items: {$ref: "#/components/schemas/Count"}}
                  changed_at_ms: {$ref: "#/components/schemas/TimeMs"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/keys/purge:
    post:
      operationId: purgeKeys
      summary: Delete the revoked keys in one part of the key table
      description: >-
        One call examines up to 50,000 keys and deletes up to 5,000. Only the digest of each secret remains, which
        keeps it from being added again.
      security: [{adminToken: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                tenant_id: {$ref: "#/components/schemas/Identifier"}
                min_age_ms: {type: integer, format: int64, minimum: 0, description: How long a key must have been revoked}
                from: {type: string, description: The `next` of the call before}
      responses:
        "200":
          description: The result for this part
          content:
            application/json:
              schema:
                type: object
                required: [purged, changed_at_ms]
                properties:
                  purged: {$ref: "#/components/schemas/Count"}
                  next: {type: string, description: Absent after the last part}
                  changed_at_ms: {$ref: "#/components/schemas/TimeMs"}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/keys/{id}:
    delete:
      operationId: revokeKey
      summary: End a key on every node, for good
      security: [{adminToken: []}]
      parameters: [{name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Identifier"}}]
      responses:
        "200": {description: The revoked key, content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  schemas:
    NewKey:
      type: object
      required: [id, secret_sha256, tenant_id, principal_id]
      additionalProperties: false
      properties:
        id: {$ref: "#/components/schemas/Identifier"}
        secret_sha256: {$ref: "#/components/schemas/SHA256"}
        tenant_id: {$ref: "#/components/schemas/Identifier"}
        principal_id: {$ref: "#/components/schemas/Identifier"}
    Key:
      type: object
      description: Has tenant_id, principal_id and created_at_ms, except in a replayed revocation of a key that has since been purged
      required: [id]
      properties:
        id: {$ref: "#/components/schemas/Identifier"}
        tenant_id: {$ref: "#/components/schemas/Identifier"}
        principal_id: {$ref: "#/components/schemas/Identifier"}
        created_at_ms: {$ref: "#/components/schemas/TimeMs"}
        revoked_at_ms: {$ref: "#/components/schemas/TimeMs"}
