paths:
  /v1/entitlements:
    put:
      operationId: entitle
      summary: Put a principal, or a whole tenant, on a tier
      security: &admin [{adminToken: []}]
      requestBody:
        required: true
        content: &entitlement {application/json: {schema: {$ref: "#/components/schemas/Entitlement"}}}
      responses:
        "200": {description: Every later decision obeys it, content: *entitlement}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
    get:
      operationId: listEntitlements
      summary: A page of up to 1,000 entitlements, perhaps none, in no order
      security: [{viewerToken: []}, {adminToken: []}]
      parameters:
        - {name: tenant_id, in: query, schema: {$ref: "#/components/schemas/Identifier"}}
        - {name: from, in: query, description: The `next` of the page before, schema: {type: string}}
      responses:
        "200":
          description: The page
          content:
            application/json:
              schema:
                type: object
                required: [entitlements]
                properties:
                  entitlements: {type: array, items: {$ref: "#/components/schemas/Entitlement"}}
                  next: {type: string, description: Absent on the last page}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: removeEntitlement
      summary: Return a principal to its tenant's tier, or a tenant to the first
      security: *admin
      parameters:
        - {$ref: "#/components/parameters/IdempotencyKey"}
        - {name: tenant_id, in: query, required: true, schema: {$ref: "#/components/schemas/Identifier"}}
        - {name: principal_id, in: query, schema: {$ref: "#/components/schemas/Identifier"}}
      responses:
        "200":
          description: There is no such entitlement now
          content:
            application/json:
              schema:
                type: object
                required: [removed, changed_at_ms]
                properties: {removed: {type: boolean}, changed_at_ms: {$ref: "#/components/schemas/TimeMs"}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/entitlements/imports/{id}:
    parameters: &id [{name: id, in: path, required: true, description: New for each import, schema: {$ref: "#/components/schemas/Identifier"}}]
    put:
      operationId: beginImport
      summary: Open an import, or get 409 until the one before is out of the way
      security: *admin
      responses: &step
        "200":
          description: Done
          content:
            application/json:
              schema: {type: object, required: [changed_at_ms], properties: {changed_at_ms: {$ref: "#/components/schemas/TimeMs"}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete: {operationId: abortImport, summary: "Discard an import, as 30 s without rows also does", security: *admin, responses: *step}
  /v1/entitlements/imports/{id}/rows:
    parameters: *id
    put:
      operationId: stageImport
      summary: Add entitlements to an import. They have no effect yet
      security: *admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [entitlements]
              additionalProperties: false
              properties:
                entitlements: {type: array, minItems: 1, maxItems: 2000, items: {$ref: "#/components/schemas/Entitlement"}}
      responses: *step
  /v1/entitlements/imports/{id}/commit:
    parameters: *id
    put: {operationId: commitImport, summary: Apply all rows of an import atomically, security: *admin, responses: *step}
components:
  schemas:
    Entitlement:
      type: object
      required: [tenant_id, tier]
      properties:
        tenant_id: {$ref: "#/components/schemas/Identifier"}
        principal_id: {$ref: "#/components/schemas/Identifier", description: Absent for the whole tenant}
        tier: {type: string}
        changed_at_ms: {$ref: "#/components/schemas/TimeMs", readOnly: true}
