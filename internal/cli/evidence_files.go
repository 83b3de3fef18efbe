package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/quorumgate/quorumgate/internal/evidence/audit/lines"
)

const progressReportInterval = 3 * time.Second

// progressReporter prints progress to standard error, at most once per progressReportInterval. It prints nothing
// for an operation that finishes sooner.
type progressReporter struct {
	w           io.Writer
	title, unit string
	reportedAt  time.Time
}

func newProgressReporter(cmd *cobra.Command, title, unit string) *progressReporter {
	return &progressReporter{w: cmd.ErrOrStderr(), title: title, unit: unit}
}

// report records that done of total units are complete. A total of 0 means that the total is unknown.
func (p *progressReporter) report(done, total uint64) {
	if p.reportedAt.IsZero() || done == total {
		p.reportedAt = time.Now()
	}
	if time.Since(p.reportedAt) < progressReportInterval {
		return
	}
	p.reportedAt = time.Now()
	percentage := ""
	if total > done {
		percentage = fmt.Sprintf(" (%d%%)", 100*done/total)
	}
	fmt.Fprintf(p.w, "%s: %s %s%s\n", p.title, humanize.Comma(int64(done)), p.unit, percentage)
}

// inputFiles is a set of open files that are read sequentially, with combined progress reporting.
type inputFiles struct {
	inputs                []lines.Input
	files                 []io.Closer
	progress              *progressReporter
	readBytes, totalBytes uint64
}

// openInputs opens paths, where "-" is standard input. title prefixes the progress messages.
func openInputs(cmd *cobra.Command, title string, paths []string) (*inputFiles, error) {
	in := &inputFiles{progress: newProgressReporter(cmd, title, "bytes")}
	for _, path := range paths {
		input, name, err := openInput(cmd, path)
		if err != nil {
			in.close()
			return nil, err
		}
		if file, isFile := input.(*os.File); isFile {
			if info, err := file.Stat(); err == nil {
				in.totalBytes += uint64(info.Size())
			}
		}
		in.files, in.inputs = append(in.files, input), append(in.inputs,
			lines.Input{Name: name, Reader: progressReader{input, in}})
	}
	return in, nil
}

func (in *inputFiles) close() {
	for _, file := range in.files {
		file.Close()
	}
}

type progressReader struct {
	io.Reader
	files *inputFiles
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.files.readBytes += uint64(n)
	r.files.progress.report(r.files.readBytes, r.files.totalBytes)
	return n, err
}

// readSmallText reads a key or checkpoint file, converts its line endings to LF and removes blank lines.
func readSmallText(path string) (string, error) {
	const maxBytes = 64 << 10
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var text strings.Builder
	err = lines.ForEach(
		lines.Input{Name: path, Reader: io.LimitReader(file, maxBytes)},
		maxBytes,
		func(_ int, line []byte) error {
			if text.Len() > maxBytes {
				return fmt.Errorf("%s exceeds the limit of %d bytes for a key or a checkpoint", path, maxBytes)
			}
			text.Write(line)
			return text.WriteByte('\n')
		},
	)
	return text.String(), err
}
