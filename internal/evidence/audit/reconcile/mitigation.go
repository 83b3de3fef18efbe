package reconcile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorumgate/quorumgate/fsm"
	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
)

// Mitigations accounts for every readable line of the edge's mitigation logs.
type Mitigations struct {
	Rejections uint64 `json:"rejections"`
	// Allowed counts the lines whose action does not block the request.
	Allowed uint64 `json:"let_through"`
	// UnknownActions counts the lines with Cloudflare's action "unknown", which does not state whether the
	// request was blocked.
	UnknownActions uint64 `json:"unknown_actions"`
	// Untraceable counts the dispatched requests without an edge request ID. They bypassed the edge, or were
	// logged without the ID.
	Untraceable    uint64 `json:"untraceable"`
	traceableCount uint64
}

// The actions of Cloudflare and Akamai, in lower case and without separators. Any other action is reported as
// a finding, because assuming either outcome could be wrong.
var (
	rejectingActions = []string{
		"block", "deny", "drop", "connectionclose", "forceconnectionclose", "tarpit",
		"challenge", "jschallenge", "managedchallenge", "challengefailed", "jschallengefailed",
	}
	allowingActions = []string{"", "allow", "log", "simulate", "skip", "bypass", "alert", "monitor", "rewrite"}

	passedChallengePattern = regexp.MustCompile(`challenge.*(solved|bypassed|skipped)$`)
	// The Cf-Ray header appends a data center code to the ID that Cloudflare logs.
	rayPattern       = regexp.MustCompile(`^([0-9a-f]{16})-[A-Za-z]{3}$`)
	separatorRemover = strings.NewReplacer("_", "", "-", "", " ", "")
)

// edgeOutcome is the effect of an edge action on a request.
type edgeOutcome int

const (
	edgeUnknown edgeOutcome = iota
	edgeRejected
	edgePassed
)

func hashEdgeID(id string) fsm.Digest {
	return fsm.ComputeDigest(rayPattern.ReplaceAllString(id, "$1"))
}

func parseMitigation(text []byte) (id string, outcome edgeOutcome, err error) {
	if !gjson.ValidBytes(text) {
		return "", edgeUnknown,
			errors.New("it is not one complete JSON object of at most 1 MiB; the mitigation log must be JSON Lines")
	}
	findFirstMember := func(names ...string) (value gjson.Result) {
		for _, name := range names {
			value = gjson.GetBytes(text, name)
			if value.Exists() {
				break
			}
		}
		return value
	}
	id = getFieldText(findFirstMember("edge_request_id", "RayID"))
	action := findFirstMember("action", "Action", "SecurityAction")
	switch name := separatorRemover.Replace(strings.ToLower(action.Str)); {
	case id == "" || action.Type != gjson.String:
		return "", edgeUnknown, errors.New(
			`it needs "edge_request_id" and "action", or Cloudflare's "RayID" and "Action"`,
		)
	case slices.Contains(rejectingActions, name):
		return id, edgeRejected, nil
	case slices.Contains(allowingActions, name) || passedChallengePattern.MatchString(name):
		return id, edgePassed, nil
	case name == "unknown":
		return id, edgeUnknown, nil
	}
	return "", edgeUnknown,
		fmt.Errorf("its action %.64q is not known to reject or to allow a request", action.Str)
}

// indexByEdgeID adds a dispatched request to r.byEdgeID, keyed by its edge request ID.
func (r *reconciler) indexByEdgeID(e event, entry *logEntry) error {
	switch m := r.summary.Mitigations; {
	case m == nil || !entry.dispatched:
		return nil
	case entry.edgeID == "":
		m.Untraceable++
		return nil
	default:
		m.traceableCount++
		e.key = hashEdgeID(entry.edgeID)
		return r.addEvent(r.byEdgeID, &e)
	}
}

func (r *reconciler) readMitigations() error {
	m := r.summary.Mitigations
	if m != nil && m.traceableCount == 0 && m.Untraceable > 0 {
		return errors.New(
			`no dispatched request in the access logs has an "edge_request_id", ` +
				"so none can be matched with the mitigation log",
		)
	}
	for i, input := range r.MitigationLogs {
		err := lines.ForEach(input, maxLineBytes, func(lineNumber int, text []byte) error {
			e := event{kind: eventFail, inputIndex: uint32(len(r.Logs) + i), position: uint64(lineNumber)}
			id, outcome, err := parseMitigation(text)
			switch {
			case err != nil:
				return r.addUnreadableLine(&e, input.Name, err)
			case outcome == edgeUnknown:
				m.UnknownActions++
				return r.ctx.Err()
			case outcome == edgePassed:
				m.Allowed++
				return r.ctx.Err()
			}
			m.Rejections++
			e.key = hashEdgeID(id)
			return cmp.Or(r.ctx.Err(), r.addEvent(r.byEdgeID, &e))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// matchMitigations reports each dispatched request whose edge request ID has a rejection.
func (r *reconciler) matchMitigations() error {
	var rejection event
	return drainEvents(r.byEdgeID, func(e event) error {
		switch {
		case e.kind == eventFail:
			rejection = e
			return nil
		case e.key != rejection.key || !r.isInWindow(&e):
			return nil
		}
		return r.addFinding(&e, &Finding{
			Kind:      DispatchedAfterMitigation,
			File:      r.Logs[e.inputIndex].Name,
			Line:      e.position,
			TimeMs:    e.timeMs,
			RequestID: e.requestIDText,
			Request:   e.description,
			Detail: fmt.Sprintf(
				"was dispatched although the edge rejected it (%s, line %d)",
				r.MitigationLogs[int(rejection.inputIndex)-len(r.Logs)].Name, rejection.position,
			),
		})
	})
}
