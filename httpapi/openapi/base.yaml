# The files of this directory are merged into one document. To describe a feature,
# add a file with its paths and schemas, and call them in e2e/openapi_test.go.
openapi: 3.1.0
info:
  title: quorumgate
  version: "1"
  description: Exact rate limiting for AI APIs. Any node accepts requests. Responses may gain fields.
security: [{gatewayToken: []}, {detectorToken: []}, {viewerToken: []}, {adminToken: []}]
paths:
  /v1/openapi.json:
    get:
      operationId: getOpenAPI
      summary: This document
      responses:
        "200": {description: The document, content: {application/json: {schema: {type: object}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
components:
  securitySchemes:
    gatewayToken: {type: http, scheme: bearer, description: A token with the role gateway}
    detectorToken: {type: http, scheme: bearer, description: A token with the role detector}
    viewerToken: {type: http, scheme: bearer, description: A token with the role viewer}
    adminToken: {type: http, scheme: bearer, description: A token with the role admin}
  responses:
    Rejected:
      description: >-
        Nothing was changed. 400 bad input, 401 no valid token, 403 wrong role, 404 no such thing,
        408 sent too slowly, 409 busy, 413 too large, 422 well formed but not acceptable.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Unavailable:
      description: ERROR. There is no quorum, policy or table capacity, or the node is overloaded or not ready.
      headers:
        Retry-After: {required: true, schema: {type: integer, minimum: 1}}
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Identifier:
      description: 1 to 256 bytes of UTF-8 without control characters
      type: string
      minLength: 1
      maxLength: 256
    SHA256: {type: string, pattern: "^[0-9a-fA-F]{64}$"}
    Count: {type: integer, format: int64, minimum: 0}
    TimeMs: {type: integer, format: int64, description: Milliseconds since 1970}
    Problem:
      description: An RFC 9457 problem
      type: object
      required: [status, type, title, detail]
      properties:
        status: {type: integer, minimum: 400, maximum: 599}
        type: {type: string, pattern: "^urn:quorumgate:[a-z-]+$"}
        title: {type: string}
        detail: {type: string, description: "The cause, and the field at fault"}
        outcome: {const: ERROR, description: Only on a 503}
        may_have_charged:
          type: boolean
          description: Only on a 503. If true, the call may have taken effect, and repeating it tells.
        cost_units: {type: integer, description: "Only for cost-never-fits: the cost of the request"}
        capacity_units: {type: integer, description: "Only for cost-never-fits: the capacity that it exceeds"}
      if: {properties: {status: {const: 503}}}
      then: {required: [outcome, may_have_charged]}
