// Package report renders one run as a self-contained HTML page without scripts. All text from the nodes is escaped.
package report
