package api

// PathOpenAPI accepts GET with a token of any role, and responds with the OpenAPI 3.1 description of
// this API.
const PathOpenAPI = "/v1/openapi.json"
