package admission

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"unsafe"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/lib/binenc"
	"github.com/quorumgate/quorumgate/internal/modelapi"
)

// commandBuilder converts each Request of a batch to a state machine command. It
// reuses the digests and rule matches that consecutive requests share.
type commandBuilder struct {
	command fsm.Request
	// tenantID is the identifier whose digest is in command.Tenant.
	tenantID string
	matcher  ruleMatcher
}

// copyRequestFields sets the fields of b.command that do not depend on a View.
func (b *commandBuilder) copyRequestFields(request *Request) {
	command := &b.command
	if request.TenantID != b.tenantID {
		b.tenantID, command.Tenant = request.TenantID, fsm.ComputeDigest(request.TenantID)
	}
	command.Scope = fsm.ComputeScopeDigest(request.TenantID, request.PrincipalID)
	command.ID = fsm.ComputeDigest(request.RequestID)
	command.Principal = computeOptionalDigest(request.PrincipalID)
	command.APIKey = computeOptionalDigest(request.APIKeyID)
	command.Session = computeOptionalDigest(request.SessionID)
	command.Authentication = fsm.Digest{}
	// Request.validate has checked the encoding.
	_, _ = hex.Decode(command.Authentication[:], []byte(request.AuthenticationReceiptSHA256))
	command.Route, command.Model, command.CostUnits = request.Route, request.Model, request.CostUnits
	command.Kind = fsm.Consume
	if request.Reserve {
		command.Kind = fsm.Reserve
	}
}

// buildCommand sets b.command from decision.Request. If view rejects the request, it
// sets decision.pendingErr and leaves the command without a cost.
func (b *commandBuilder) buildCommand(view *fsm.View, decision *Decision) {
	request := &decision.Request
	b.copyRequestFields(request)
	// body shares the memory of request.Body, which can be 8 MiB, and must not be modified.
	body := unsafe.Slice(unsafe.StringData(request.Body), len(request.Body))
	b.command.Fingerprint = computeRequestFingerprint(request, body)
	if request.Route != "" && view.Policy != nil {
		decision.pendingErr = b.applyRouteCost(view, request, body)
	}
	if b.matcher.hasRules() {
		b.command.RuleMatches = b.matcher.matchRequest(request, &b.command)
	}
}

func (b *commandBuilder) applyRouteCost(view *fsm.View, request *Request, body []byte) *Error {
	route := view.Policy.Route(request.Route)
	if route == nil {
		b.command.CostUnits = 0
		return NewInputError("route %q is not in policy version %d", request.Route, view.Policy.Version)
	}
	if request.CostUnits != 0 {
		return nil
	}
	estimate, err := modelapi.EstimateCost(route, modelapi.Body{Bytes: body})
	b.command.CostUnits, b.command.Model = estimate.Units, cmp.Or(request.Model, estimate.Model)
	if err != nil {
		return convertEstimateError(err)
	}
	return nil
}

// computeOptionalDigest returns the zero digest for an empty identifier.
func computeOptionalDigest(identifier string) fsm.Digest {
	if identifier == "" {
		return fsm.Digest{}
	}
	return fsm.ComputeDigest(identifier)
}

// computeRequestFingerprint hashes the contents of request, to distinguish a retry from a reused request id.
func computeRequestFingerprint(request *Request, body []byte) uint64 {
	fingerprint := computeFingerprint(request.CostUnits, request.Route, request.Model,
		request.SessionID, request.APIKeyID, request.AuthenticationReceiptSHA256, hashBody(body))
	if request.Reserve {
		fingerprint = ^fingerprint
	}
	if request.Signals == nil && len(request.Attributes) == 0 {
		return fingerprint
	}
	buffer := binenc.AppendUint64(make([]byte, 0, 512), fingerprint)
	if input := request.Signals; input != nil {
		for _, text := range [...]string{input.IP, input.JA3, input.JA4, input.Country, input.UserAgent} {
			buffer = binenc.AppendBytes(buffer, text)
		}
		buffer = binenc.AppendUint(buffer, uint64(input.ASN))
		buffer = binenc.AppendInt(buffer, int64(input.BotScore))
		buffer = binenc.AppendInt(buffer, input.ObservedAtMs)
		buffer = binenc.AppendBool(buffer, input.VerifiedBot != nil)
		buffer = binenc.AppendBool(buffer, input.VerifiedBot != nil && *input.VerifiedBot)
	}
	if len(request.Attributes) > 0 {
		for _, name := range slices.Sorted(maps.Keys(request.Attributes)) {
			buffer = binenc.AppendBytes(binenc.AppendBytes(buffer, name), request.Attributes[name])
		}
	}
	return hashToUint64(buffer)
}

func computeFingerprint(costUnits int64, fields ...string) uint64 {
	var scratch [256]byte
	buffer := binenc.AppendInt(scratch[:0], costUnits)
	for _, field := range fields {
		buffer = binenc.AppendBytes(buffer, field)
	}
	return hashToUint64(buffer)
}

// hashBody returns the binary SHA-256 of body, or "" if body is empty.
func hashBody(body []byte) string {
	if len(body) == 0 {
		return ""
	}
	digest := sha256.Sum256(body)
	return string(digest[:])
}

// hashToUint64 uses a cryptographic hash because end clients control part of data.
func hashToUint64(data []byte) uint64 {
	digest := sha256.Sum256(data)
	return binary.LittleEndian.Uint64(digest[:])
}
