package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quorumgate/quorumgate/internal/config"
)

// enableDayDurations makes the duration flags of cmd and its descendants accept days ("7d"), as policies and
// settings do.
func enableDayDurations(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Value.Type() != "duration" {
			return
		}
		flag.Value = durationFlag{flag.Value}
		if flag.DefValue == "0s" {
			flag.DefValue = "0" // For a custom flag type, pflag omits the default from the help only if it is "0".
		}
	})
	for _, sub := range cmd.Commands() {
		enableDayDurations(sub)
	}
}

type durationFlag struct{ pflag.Value }

func (f durationFlag) Set(text string) error {
	duration, err := config.ParseDuration(text)
	if err != nil {
		return err
	}
	return f.Value.Set(duration.String())
}
