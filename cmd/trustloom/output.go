package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
)

// formatFlag is the value of --output.
type formatFlag struct {
	chosen  cli.Format
	allowed []string
}

// addOutputFlag adds -o, which takes text, json, yaml and any further formats.
func addOutputFlag(cmd *cobra.Command, further ...string) *cli.Format {
	flag := &formatFlag{chosen: cli.Text, allowed: append([]string{string(cli.Text), string(cli.JSON), string(cli.YAML)}, further...)}
	cmd.Flags().VarP(flag, "output", "o", "one of "+strings.Join(flag.allowed, ", "))
	completeFlag(cmd, "output", oneOf(flag.allowed...))
	return &flag.chosen
}

func (f *formatFlag) Type() string   { return "string" }
func (f *formatFlag) String() string { return string(f.chosen) }

func (f *formatFlag) Set(value string) error {
	if !slices.Contains(f.allowed, value) {
		return errors.New("it must be one of " + strings.Join(f.allowed, ", "))
	}
	f.chosen = cli.Format(value)
	return nil
}
