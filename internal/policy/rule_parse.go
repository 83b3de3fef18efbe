package policy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quorumgate/quorumgate/bucket"
	"github.com/quorumgate/quorumgate/internal/policy/feedback"
)

const (
	maxRuleItems       = 1000
	maxCharacteristics = 8
)

// ParseRule parses one rule in YAML or JSON. Errors include the line number and the key path.
func ParseRule(text []byte) (*Rule, error) { return parseRule(text, false) }

// ValidateRule is ParseRule followed by the checks of Policy.Validate.
func ValidateRule(text []byte) (*Rule, error) { return parseRule(text, true) }

func parseRule(text []byte, validate bool) (*Rule, error) {
	if len(text) > MaxRuleBytes {
		return nil, fmt.Errorf("the rule is larger than %d bytes: it has %d", MaxRuleBytes, len(text))
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("the rule is empty")
	}
	return parseDocument(text, func(root value) *Rule {
		rule := readRule(root)
		rule.LevelRequirement = root.doc.level
		if validate && root.doc.err == nil {
			root.doc.err = cmp.Or(root.doc.validationErr, rule.validate())
		}
		return rule
	})
}

// NormalizeRuleText converts the contents of a rule file to UTF-8 with LF line endings.
func NormalizeRuleText(raw []byte) ([]byte, error) { return normalizeText(raw) }

// readRules must run after the policy's routes and limits have been read.
func (p *Policy) readRules(rules, restrictions value) {
	maxDuration := restrictions.readFields("max_duration").get("max_duration")
	p.MaxRestrictionMs = maxDuration.readDurationMsOr(dayMs, secondMs, 30*dayMs)
	for _, item := range rules.readList(0, MaxRules) {
		rule := readRule(item)
		if p.HasLimitOrRule(rule.Name) {
			item.reportErrorf("the name %q is already used by a limit or another rule", rule.Name)
		}
		item.reportError(p.checkReferences(rule))
		p.Rules = append(p.Rules, rule)
	}
}

func readRule(item value) *Rule {
	fields := item.readFields("name", "match", "except", "count_by", "limit", "action", "hold", "feedback")
	r := &Rule{
		Limit:  Limit{Name: fields.get("name").readName(), Per: PerRule},
		Match:  readConditions(fields.getRequired("match")),
		Action: Action(fields.get("action").readEnum(actionNames...)),
		HoldMs: fields.get("hold").readDurationMsOr(0, secondMs, 30*dayMs),
	}
	limit := fields.getRequired("limit").readFields("counts", "algorithm", "capacity", "refill", "window", "zone")
	r.Observe = r.Action == Observe
	r.readCounts(limit.get("counts"))
	r.readAlgorithmSettings(limit)
	if (r.Action == Block) != (r.HoldMs > 0) {
		fields.get("hold").reportErrorf("must be a duration such as 5m with `action: block`, and absent otherwise")
	}
	for _, exception := range fields.get("except").readList(0, maxRuleItems) {
		exceptionFields := exception.readFields("tenant", "principal")
		r.Except = append(r.Except, Exception{
			Tenant:    exceptionFields.get("tenant").readIdentifier(),
			Principal: exceptionFields.get("principal").readStringOr("", value.readIdentifier),
		})
	}
	for _, characteristic := range fields.get("count_by").readList(0, maxCharacteristics) {
		r.CountBy = append(r.CountBy, readCharacteristic(characteristic))
	}
	// Sort, so that the counter key does not depend on the order in the text.
	slices.SortFunc(r.CountBy, func(a, b Characteristic) int { return strings.Compare(a.String(), b.String()) })
	r.CountBy = slices.Compact(r.CountBy)
	if section := fields.get("feedback"); section.isPresent() {
		r.Backend, r.Feedback = readFeedback(section)
		if r.Algorithm.IsWindowed() || r.Refill.Units > bucket.MaxUnits/feedbackScale {
			section.reportErrorf("scales the refill rate, so the limit must have a refill of at most %d units",
				int64(bucket.MaxUnits/feedbackScale))
		}
	}
	return r
}

const failedAuthenticationsName = "failed_authentications"

func (r *Rule) readCounts(counts value) {
	index := counts.readEnum(append(slices.Clone(countsNames), failedAuthenticationsName)...)
	if r.Counts = Counts(index); index == len(countsNames) {
		counts.requireLevel(2, "counts: "+failedAuthenticationsName)
		r.Counts, r.CountsFailedAuthentications = CountsRequests, true
	}
}

// FormatCounts returns the value of the key limit.counts.
func (r *Rule) FormatCounts() string {
	if r.CountsFailedAuthentications {
		return failedAuthenticationsName
	}
	return r.Counts.String()
}

var prefixLengthsPattern = regexp.MustCompile(`^ip_prefix/([0-9]|[12][0-9]|3[0-2])/([0-9]{1,2}|1[01][0-9]|12[0-8])$`)

func readCharacteristic(v value) Characteristic {
	text := getScalarText(v.node)
	if name, ok := strings.CutPrefix(text, "attribute."); ok {
		v.reportError(checkName(name))
		return Characteristic{Kind: ByAttribute, Attribute: name}
	}
	if lengths := prefixLengthsPattern.FindStringSubmatch(text); lengths != nil {
		v4, _ := strconv.Atoi(lengths[1])
		v6, _ := strconv.Atoi(lengths[2])
		return Characteristic{Kind: ByIPPrefix, IPv4Bits: v4, IPv6Bits: v6}
	}
	switch kind := CharacteristicKind(v.readEnum(characteristicNames...)); kind {
	case ByIP:
		// An IPv6 host can use any address in its /64.
		return Characteristic{Kind: kind, IPv4Bits: 32, IPv6Bits: 64}
	case ByIPPrefix:
		return Characteristic{Kind: kind, IPv4Bits: 24, IPv6Bits: 48}
	default:
		return Characteristic{Kind: kind}
	}
}

func (c Characteristic) String() string {
	switch c.Kind {
	case ByAttribute:
		return "attribute." + c.Attribute
	case ByIPPrefix:
		return fmt.Sprintf("ip_prefix/%d/%d", c.IPv4Bits, c.IPv6Bits)
	}
	return characteristicNames[c.Kind]
}

func readFeedback(section value) (backend string, controller feedback.Controller) {
	keys := append([]string{"backend", "floor", "interval", "relax_after"}, feedback.MetricNames[:]...)
	fields := section.readFields(keys...)
	readMillionths := func(v value) int64 { return int64(v.readWeight()) * (feedback.FullShare / int64(UnitWeight)) }
	backend, controller.Floor = fields.get("backend").readName(), readMillionths(fields.getRequired("floor"))
	if controller.Floor >= feedback.FullShare {
		fields.get("floor").reportTypeError("a fraction below 1, such as 0.1")
	}
	controller.IntervalMs = fields.get("interval").readDurationMsOr(30*secondMs, 100, hourMs)
	relaxAfter := fields.get("relax_after")
	controller.RelaxAfterMs = relaxAfter.readDurationMsOr(3*controller.IntervalMs, controller.IntervalMs, dayMs)
	for i, name := range feedback.MetricNames {
		if metric := fields.get(name); metric.isPresent() {
			band := metric.readFields("relax_below", "tighten_above")
			controller.Bands[i] = feedback.Band{
				RelaxBelow:   readMillionths(band.getRequired("relax_below")),
				TightenAbove: readMillionths(band.getRequired("tighten_above")),
			}
			if controller.Bands[i].RelaxBelow >= controller.Bands[i].TightenAbove {
				metric.reportErrorf("relax_below must be lower than tighten_above, or the rate would oscillate")
			}
			if name == "error_rate" && controller.Bands[i].TightenAbove >= feedback.FullShare {
				metric.reportErrorf("tighten_above must be a fraction below 1, such as 0.05, not a percentage")
			}
		}
	}
	if controller.Bands == (feedback.Controller{}).Bands {
		section.reportErrorf("requires at least one of %s", strings.Join(feedback.MetricNames[:], ", "))
	}
	return backend, controller
}

// feedbackScale is the maximum factor by which ScaleLimit multiplies a refill's units and period to
// keep precision.
const feedbackScale = 1000

// ScaleLimit returns the rule's limit with its refill rate multiplied by share, which is in
// millionths.
func (r *Rule) ScaleLimit(share int64) bucket.Limit {
	limit := r.Limit.Limit
	if share < feedback.FullShare {
		scale := min(feedbackScale, bucket.MaxPeriodMs/limit.Refill.PeriodMs)
		units := limit.Refill.Units * scale
		units = units/feedback.FullShare*share + units%feedback.FullShare*share/feedback.FullShare
		limit.Refill = bucket.Rate{Units: max(1, units), PeriodMs: limit.Refill.PeriodMs * scale}
	}
	return limit
}
