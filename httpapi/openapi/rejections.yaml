paths:
  /v1/rejections:
    get:
      operationId: listRejections
      summary: The error responses that this node has sent recently, with their causes
      security: [{viewerToken: []}, {adminToken: []}]
      parameters:
        - {name: request_id, in: query, description: The value of a response's X-Request-Id, schema: {type: string}}
        - {name: tenant_id, in: query, schema: {type: string}}
        - {name: principal_id, in: query, schema: {type: string}}
      responses:
        "200":
          description: The newest entries that match every parameter
          content:
            application/json:
              schema:
                type: object
                required: [rejections]
                properties:
                  rejections: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/Rejection"}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  schemas:
    Rejection:
      type: object
      required: [request_id, at_ms, node, status, type, detail]
      properties:
        request_id: {type: string}
        at_ms: {$ref: "#/components/schemas/TimeMs"}
        node: {type: string}
        endpoint: {type: string, description: Absent for an unknown path}
        status: {type: integer}
        type: {type: string, description: The type of the problem}
        detail: {type: string, description: The cause}
        tenant_id: {type: string}
        principal_id: {type: string}
        api_key_id: {type: string}
        address: {type: string, description: "The end client's at /v1/gate, and otherwise that of the API's caller"}
