paths:
  /metrics:
    get:
      operationId: getMetrics
      summary: This node's metrics, for Prometheus
      security: [{viewerToken: []}, {adminToken: []}]
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {description: "Too many scrapes at once, or the token cannot be checked"}
  /v1/activity:
    get:
      operationId: getActivity
      summary: The whole cluster's outcomes and latency by the second, and who is denied most
      security: [{viewerToken: []}, {adminToken: []}]
      parameters:
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 300, default: 60}}
      responses:
        "200": {description: The sum of the nodes that responded, content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /v1/whoami:
    get:
      operationId: getBearer
      summary: The name and role of the token that this call carries
      security: [{viewerToken: []}, {adminToken: []}]
      responses:
        "200":
          description: The token
          content:
            application/json:
              schema: {type: object, required: [name, role], properties: {name: {type: string}, role: {type: string, enum: [viewer, admin]}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /debug/pprof/{profile}:
    get:
      operationId: getProfile
      summary: One of the Go runtime's profiles of this node
      security: [{adminToken: []}]
      parameters:
        - {name: profile, in: path, required: true, description: "profile (the processor), trace, heap, allocs, goroutine and so on", schema: {type: string}}
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 60}}
      responses:
        "200": {description: "Input for `go tool pprof` or `go tool trace`", content: {application/octet-stream: {}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "500": {description: Another processor profile or trace is running}
        "503": {$ref: "#/components/responses/Unavailable"}
  /ui:
    get:
      operationId: findConsole
      security: []
      responses:
        "302": {description: The console is at /ui/}
  /ui/:
    get:
      operationId: getConsole
      summary: The console, which asks for a token itself
      security: []
      responses:
        "200": {description: The page, content: {text/html: {}}}
  /ui/{file}:
    get:
      operationId: getConsoleFile
      security: []
      parameters: [{name: file, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: "A script, style sheet or image of the console", content: {"*/*": {}}}
        4XX: {$ref: "#/components/responses/Rejected"}
components:
  schemas:
    Activity:
      type: object
      required: [seconds, most_denied, estimated, missing]
      properties:
        seconds:
          description: Consecutive seconds, oldest first
          type: array
          items:
            type: object
            required: [end_ms, pass, fail, error]
            properties:
              end_ms: {$ref: "#/components/schemas/TimeMs"}
              pass: {$ref: "#/components/schemas/Count"}
              fail: {$ref: "#/components/schemas/Count"}
              error: {$ref: "#/components/schemas/Count"}
              p50_micros: {$ref: "#/components/schemas/Count"}
              p99_micros: {$ref: "#/components/schemas/Count"}
        most_denied:
          description: The last minute, most denials first
          type: array
          maxItems: 20
          items:
            type: object
            required: [tenant_id, tier, limit, count]
            properties:
              tenant_id: {$ref: "#/components/schemas/Identifier"}
              principal_id: {$ref: "#/components/schemas/Identifier"}
              tier: {type: string}
              limit: {type: string, description: The name of a limit or a rule}
              count: {$ref: "#/components/schemas/Count"}
        estimated: {type: boolean, description: Denials were too many to count each one for most_denied}
        missing: {type: array, items: {type: string}, description: Members that did not respond}
