paths:
  /v1/gate:
    get:
      operationId: forwardAuth
      summary: Decide the request that a gateway describes
      description: >-
        Any method is taken. Pass on the end client's own headers, which hold its credential, and its
        body if the route's cost rule should read it.
      security: [{forwardAuthToken: []}]
      parameters:
        - {name: X-Forwarded-Method, in: header, required: true, schema: {type: string}}
        - {name: X-Forwarded-Host, in: header, required: true, schema: {type: string}}
        - {name: X-Forwarded-Uri, in: header, required: true, schema: {type: string}}
      responses: &ruling
        "200": {$ref: "#/components/responses/GatePass"}
        "403": {$ref: "#/components/responses/GateForbidden"}
        4XX: {$ref: "#/components/responses/GateRejection"}
        5XX: {$ref: "#/components/responses/GateFailure"}
  /v1/gate/{path}:
    post:
      operationId: forwardAuthByPath
      summary: Decide a request whose method, host and path are this call's own, as Envoy sends it
      description: Any method is taken, and the path may hold slashes. The X-Forwarded headers are ignored.
      security: [{forwardAuthToken: []}]
      parameters: [{name: path, in: path, required: true, schema: {type: string}}]
      responses: *ruling
  /v1/request-id:
    get:
      operationId: mintRequestID
      summary: Generate a request id for a gateway that has none, such as Traefik
      description: The call stores nothing and charges nothing, so it is safe to retry.
      security: [{forwardAuthToken: []}]
      responses:
        "200":
          description: A new id, with no body
          headers:
            Quorumgate-Request-Id: {required: true, schema: {type: string}}
        5XX: {$ref: "#/components/responses/GateFailure"}
components:
  responses:
    GatePass:
      description: PASS, with no body
      headers:
        Quorumgate-Request-Id: &text {schema: {type: string}}
        X-Request-Id: *text
        Request-Id: *text
        Quorumgate-Receipt: {schema: {$ref: "#/components/schemas/SHA256"}}
        RateLimit: *text
        RateLimit-Policy: *text
    GateForbidden:
      description: What a gateway with `denial_status` 403 gets for any 4xx, with no body
      headers: &rejection
        Quorumgate-Status: {required: true, description: The status for the end client, schema: {type: integer}}
        Quorumgate-Error: {required: true, description: The body for the end client, schema: {type: string}}
        X-Request-Id: {required: true, description: The id that the OpenAI SDKs read, schema: {type: string}}
        Request-Id: {required: true, description: The same id for the Anthropic SDKs, schema: {type: string}}
        Retry-After: {schema: {type: integer}}
        Retry-After-Ms: {schema: {type: integer}}
        X-Should-Retry: {schema: {type: boolean}}
    GateRejection:
      description: 429 denied, 401 identity required, 422 a cost that can never fit, or a body that cannot be priced
      headers: *rejection
      content: &error {application/json: {schema: {$ref: "#/components/schemas/EndClientError"}}}
    GateFailure:
      description: 503 no verdict; 500 the gateway's token or headers are wrong. No body under `denial_status` 403.
      headers: *rejection
      content: *error
  securitySchemes:
    forwardAuthToken: {type: apiKey, in: header, name: Quorumgate-Token, description: A gateway or admin token}
  schemas:
    EndClientError:
      description: An error that the OpenAI and Anthropic SDKs display
      type: object
      required: [type, error]
      properties:
        type: {const: error}
        error:
          type: object
          required: [type, code, message]
          properties: {type: {type: string}, code: {type: string}, message: {type: string}}
