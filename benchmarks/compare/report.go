package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

type report struct {
	Machine  machine    `json:"machine"`
	Settings string     `json:"settings"`
	Rows     []row      `json:"rows"`
	Failures []string   `json:"failures"`
	Variants []*variant `json:"variants"`
}

var columns = []string{
	"Case",
	"quorumgate",
	"Against",
	"Its figure",
	"Ratio",
	"By round",
	"Target",
	"CPU µs a decision",
	"Snapshots",
}

func (r *report) print(w io.Writer, markdown bool) {
	m := r.Machine
	fmt.Fprintf(
		w,
		"- Machine: %s, %d cores %s, %s KiB; a disk sync takes %.2f ms\n",
		m.Platform,
		m.Cores,
		m.Processor,
		m.MemoryKiB,
		m.SyncMs,
	)
	fmt.Fprintf(
		w,
		"- Versions: quorumgate %s, %s, Redis %s, go-redis %s\n",
		m.Quorumgate,
		m.Go,
		cmp.Or(m.Redis, "left out"),
		m.GoRedis,
	)
	fmt.Fprintf(w, "- Settings: %s\n", r.Settings)
	table := [][]string{columns}
	for i, row := range r.Rows {
		if table = append(table, row.formatCells()); i+1 == len(r.Rows) || r.Rows[i+1].Suite != row.Suite {
			fmt.Fprintf(w, "\n### %s\n\n", row.Suite)
			printTable(w, removeEmptyColumns(table), markdown)
			table = [][]string{columns}
		}
	}
	for _, failure := range r.Failures {
		fmt.Fprintln(w, "\nFAILED:", failure)
	}
}

func removeEmptyColumns(table [][]string) [][]string {
	kept := make([][]string, len(table))
	for column := range table[0] {
		if slices.ContainsFunc(table[1:], func(cells []string) bool { return cells[column] != "" }) {
			for i, cells := range table {
				kept[i] = append(kept[i], cells[column])
			}
		}
	}
	return kept
}

func printTable(w io.Writer, table [][]string, markdown bool) {
	if markdown {
		for _, cells := range slices.Insert(table, 1, slices.Repeat([]string{"---"}, len(table[0]))) {
			fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
		}
		return
	}
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, cells := range table {
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	aligned.Flush()
}
