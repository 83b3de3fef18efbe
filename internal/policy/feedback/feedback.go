package feedback

// FullShare is 100% of a rule's rate. Shares and metrics are fixed-point numbers in millionths.
const FullShare = 1_000_000

// MaxMetric is the largest valid metric value: 1,000,000, in millionths.
const MaxMetric = 1_000_000 * FullShare

// MetricAbsent is the value of a metric that a report omits.
const MetricAbsent = -1

// MetricNames holds the name of each metric, indexed like Report.
var MetricNames = [...]string{"latency_ms", "error_rate", "queue_depth"}

// Report holds a backend's metrics. Each is MetricAbsent or from 0 to MaxMetric.
type Report [len(MetricNames)]int64

// Band is the target range of a metric. The share decreases when the metric exceeds TightenAbove,
// and may increase when it is below RelaxBelow. The zero Band ignores the metric.
type Band struct{ RelaxBelow, TightenAbove int64 }

// Controller holds the feedback settings of one rule.
type Controller struct {
	Bands [len(MetricNames)]Band
	// Floor is the minimum share.
	Floor int64
	// IntervalMs is the minimum time between adjustments, which lets each take effect in the
	// reports.
	IntervalMs int64
	// RelaxAfterMs is how long every metric must stay below RelaxBelow before the share increases.
	RelaxAfterMs int64
}

// State is the mutable state of a controller. The zero State has FullShare.
type State struct {
	// Reduction is FullShare minus the current share.
	Reduction int64
	// StepSize is the last adjustment, in millionths of the share. It is negative for a decrease.
	StepSize int64
	// ConsecutiveSteps counts the latest adjustments in the same direction.
	ConsecutiveSteps int64
	// EvaluatedAtMs is the time of the last adjustment or overload evaluation. Pressure is the
	// highest ratio of a metric to its TightenAbove at that time, in millionths.
	EvaluatedAtMs, Pressure int64
	// HealthySinceMs and LastHealthyAtMs are the times of the first and last report in the current
	// sequence of healthy reports. HealthySinceMs is zero after an unhealthy report.
	HealthySinceMs, LastHealthyAtMs int64
}

// The step size halves when the direction reverses, so that the share converges on the band for any
// backend. It doubles from accelerationStepCount consecutive steps on, to track a change in
// capacity quickly.
const (
	maxStepSize           = FullShare / 4
	minStepSize           = FullShare / 200
	accelerationStepCount = 4
)

// Share returns the fraction of its rate that the rule allows in state, in millionths.
func (c *Controller) Share(state State) int64 { return max(c.Floor, FullShare-state.Reduction) }

// Step returns the state that results from receiving report at nowMs.
func (c *Controller) Step(state State, report Report, nowMs int64) State {
	pressure, isHealthy, isComplete := c.evaluateReport(report)
	switch {
	case !isHealthy:
		state.HealthySinceMs = 0
	case !isComplete:
		return state
	case state.HealthySinceMs == 0 || nowMs-state.LastHealthyAtMs > 2*c.IntervalMs:
		state.HealthySinceMs, state.LastHealthyAtMs = nowMs, nowMs
	default:
		state.LastHealthyAtMs = nowMs
	}
	if nowMs-state.EvaluatedAtMs < c.IntervalMs {
		return state
	}
	switch {
	case pressure > FullShare:
		// If the pressure has fallen by 2% or more, the backlog is draining and needs no further
		// decrease.
		if isRecovering := nowMs-state.EvaluatedAtMs <= 2*c.IntervalMs &&
			pressure < state.Pressure-state.Pressure/50; !isRecovering {
			state = c.adjustShare(state, -1)
		}
	case isHealthy && nowMs-state.HealthySinceMs >= c.RelaxAfterMs:
		state = c.adjustShare(state, +1)
	default:
		return state
	}
	state.EvaluatedAtMs, state.Pressure = nowMs, pressure
	return state
}

// evaluateReport compares report with the bands. pressure is the highest ratio of a metric to its
// TightenAbove. isHealthy is true if every reported metric is below its RelaxBelow, and isComplete
// if no metric with a band is absent.
func (c *Controller) evaluateReport(report Report) (pressure int64, isHealthy, isComplete bool) {
	isHealthy, isComplete = true, true
	for i, band := range c.Bands {
		switch value := report[i]; {
		case band == Band{}:
		case value == MetricAbsent:
			isComplete = false
		default:
			pressure = max(pressure, (value*FullShare+band.TightenAbove-1)/band.TightenAbove)
			isHealthy = isHealthy && value < band.RelaxBelow
		}
	}
	return pressure, isHealthy, isComplete
}

// adjustShare moves the share one step. direction is -1 to decrease it and +1 to increase it.
func (c *Controller) adjustShare(state State, direction int64) State {
	stepSize := max(state.StepSize, -state.StepSize)
	switch {
	case stepSize == 0:
		stepSize, state.ConsecutiveSteps = maxStepSize, 1
	case state.StepSize*direction < 0:
		stepSize, state.ConsecutiveSteps = stepSize/2, 1
	default:
		if state.ConsecutiveSteps++; state.ConsecutiveSteps >= accelerationStepCount {
			stepSize *= 2
		}
	}
	state.StepSize = direction * min(max(stepSize, minStepSize), maxStepSize)
	share := c.Share(state)
	state.Reduction = FullShare - min(max(share+share*state.StepSize/FullShare, c.Floor), FullShare)
	if state.Reduction == 0 && state.ConsecutiveSteps >= accelerationStepCount {
		state.StepSize = 0 // The backend has recovered, so the next overload starts at maxStepSize.
	}
	return state
}
