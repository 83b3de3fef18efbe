paths:
  /v1/backup:
    get:
      operationId: getBackup
      summary: A backup of every verdict and change acknowledged before the call
      description: It is streamed, and ends with its own checksum. A node sends one at a time.
      security: [{adminToken: []}]
      responses:
        "200": {description: The backup file, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        4XX: {$ref: "#/components/responses/Rejected"}
        "503": {$ref: "#/components/responses/Unavailable"}
