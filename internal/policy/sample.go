package policy

import _ "embed" // for Sample

// Sample is the default policy of `quorumgate dev`. It allows a new principal three requests on the
// route "chat" (cost 500), and then one every 20 minutes.
//
//go:embed sample.yaml
var Sample string
