# The header goes on the operation or, where that has parameters already, on the path.
paths:
  /v1/policy: {put: {parameters: &header [{$ref: "#/components/parameters/IdempotencyKey"}]}}
  /v1/policy/keys: {put: {parameters: *header}}
  /v1/tokens/{name}: {put: {parameters: *header}, delete: {parameters: *header}}
  /v1/entitlements: {put: {parameters: *header}}
  /v1/entitlements/imports/{id}: {put: {parameters: *header}, delete: {parameters: *header}}
  /v1/entitlements/imports/{id}/rows: {put: {parameters: *header}}
  /v1/entitlements/imports/{id}/commit: {put: {parameters: *header}}
  /v1/keys: {put: {parameters: *header}}
  /v1/keys/{id}: {parameters: *header}
  /v1/keys/revoke: {post: {parameters: *header}}
  /v1/keys/purge: {post: {parameters: *header}}
  /v1/restrictions: {put: {parameters: *header}}
  /v1/restrictions/{name}: {parameters: *header}
  /v1/restrictions/{name}/expiry: {parameters: *header}
  /v1/backends/{name}: {parameters: *header}
  /v1/members/{name}: {put: {parameters: *header}, delete: {parameters: *header}}
  /v1/leader: {put: {parameters: *header}}
components:
  parameters:
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: >-
        Makes the write take effect once for this token. A repeat within 30 days (10 minutes for a backend's
        report) gets the first result and the header `Idempotent-Replayed: true`. The same key with other
        contents is a 422.
      schema: {$ref: "#/components/schemas/Identifier"}
