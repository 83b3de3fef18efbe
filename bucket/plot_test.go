package bucket_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/quorumgate/quorumgate/bucket"
)

var update = flag.Bool("update", false, "draw docs/concepts/algorithms.svg again")

// The plot's time span, and its dimensions in pixels.
const (
	plotMs                        = 40_000
	plotWidth, plotLeft, plotSpan = 820, 44, 752
	plotTop, panelHeight          = 56, 132
	pixelsPerUnit                 = 5
)

// listRequestTimesMs returns four requests per second from 7 s to 23 s, and six more later.
func listRequestTimesMs() (times []int64) {
	for ms := int64(7000); ms < 23_000; ms += 250 {
		times = append(times, ms)
	}
	for ms := int64(32_000); ms < 33_500; ms += 250 {
		times = append(times, ms)
	}
	return times
}

func plotX(ms int64) float64 { return plotLeft + float64(ms)*plotSpan/plotMs }

func drawPanel(svg *bytes.Buffer, top int, name string, limit bucket.Limit) {
	const heading, marks = 14, 104
	floor := top + 82
	var state bucket.State
	var balance, dots bytes.Buffer
	requests, passed := listRequestTimesMs(), 0
	point := func(ms int64) {
		fmt.Fprintf(&balance, "%.1f,%.1f ", plotX(ms),
			float64(floor)-float64(state.RemainingMilli(&limit)*pixelsPerUnit)/bucket.MilliPerUnit)
	}
	for ms := int64(0); ms <= plotMs; ms += 250 {
		// The millisecond before makes an instant refill a vertical line.
		for _, at := range [...]int64{max(0, ms-1), ms} {
			state.Advance(&limit, startMs+at)
			point(at)
		}
		if len(requests) == 0 || requests[0] != ms {
			continue
		}
		requests = requests[1:]
		if verdict := state.TryCharge(&limit, startMs+ms, 1); verdict.Allowed {
			passed++
			point(ms)
			fmt.Fprintf(&dots, `<circle cx="%.1f" cy="%d" r="2.2" class="pass"/>`, plotX(ms+verdict.DelayMs),
				top+marks-12)
		} else {
			fmt.Fprintf(&dots, `<path d="M%.1f %dv6" class="deny"/>`, plotX(ms), top+marks-5)
		}
	}
	fmt.Fprintf(svg, `<text x="%d" y="%d"><tspan font-weight="bold">%s</tspan>: %d of %d pass</text>`+"\n", plotLeft,
		top+heading+6, name, passed, len(listRequestTimesMs()))
	for _, units := range [...]int{0, int(limit.CapacityUnits)} {
		y := floor - units*pixelsPerUnit
		fmt.Fprintf(svg, `<path d="M%d %dh%d" class="grid"/><text x="%d" y="%d" class="end">%d</text>`, plotLeft, y,
			plotSpan, plotLeft-8, y+4, units)
	}
	for ms := int64(0); ms <= plotMs; ms += 10_000 {
		fmt.Fprintf(svg, `<path d="M%.1f %dv50" class="grid"/><text x="%.1f" y="%d" class="mid">%d s</text>`, plotX(ms),
			floor-50, plotX(ms), top+marks+16, ms/1000)
	}
	fmt.Fprintf(svg, "\n<polyline points=\"%s\" class=\"left\"/>\n%s\n", &balance, &dots)
}

func TestAlgorithmsPlotIsUpToDate(t *testing.T) {
	const path = "../docs/concepts/algorithms.svg"
	names := []string{"token_bucket", "leaky_bucket", "fixed_window", "sliding_log", "sliding_counter"}
	svg := bytes.NewBuffer(fmt.Appendf(nil, plotHeaderFormat, plotWidth, plotTop+len(names)*panelHeight))
	for i, name := range names {
		limit := newTokenBucketLimit(10, 10, 10_000)
		if limit.Algorithm = bucket.Algorithm(i); limit.Algorithm.IsWindowed() {
			limit = newWindowLimit(limit.Algorithm, 10, 10_000)
		}
		drawPanel(svg, plotTop+i*panelHeight, name, limit)
	}
	svg.WriteString("</svg>\n")
	if *update {
		if err := os.WriteFile(path, svg.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, err := os.ReadFile(path); err != nil || !bytes.Equal(stored, svg.Bytes()) {
		t.Fatalf("%s is out of date (%v); run go test ./bucket -run Plot -update", path, err)
	}
}

// plotHeaderFormat is the styles, title and legend. Its arguments are the width and height.
const plotHeaderFormat = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %[1]d %[2]d"` +
	` width="%[1]d" height="%[2]d" font-family="sans-serif" font-size="13" fill="#1f2328">
<title>Five algorithms under the same burst</title>
<style>.left{fill:none;stroke:#0969da;stroke-width:1.5}.pass{fill:#1a7f37}` +
	`.deny{stroke:#cf222e;stroke-width:1.5}.grid{stroke:#d0d7de}
.mid,.end{font-size:11px;fill:#59636e}.mid{text-anchor:middle}.end{text-anchor:end}</style>
<rect width="%[1]d" height="%[2]d" fill="#fff"/>
<text x="44" y="22" font-weight="bold">10 per 10 s, asked four times a second from 7 s to 23 s, ` +
	`and six times from 32 s</text>
<path d="M44 40h20" class="left"/><text x="70" y="44">units left</text>
<circle cx="170" cy="40" r="2.2" class="pass"/><text x="180" y="44">a request goes ahead</text>
<path d="M350 37v6" class="deny"/><text x="360" y="44">a request is denied</text>
`
