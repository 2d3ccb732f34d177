package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/reason"
)

func newReasonCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reason [CODE...]",
		Short: "Say what a reason code means",
		Long: `Say what a reason code means, or list them all. The codes are in the output of check and status,
in conditions and Events, and in the label "reason" of metrics.`,
		Example: "  trustloom reason NoRoot",
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
			return allCodes(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(cmd *cobra.Command, asked []string) error {
			if len(asked) == 0 {
				asked = allCodes()
			}
			for _, word := range asked {
				// check and status print a code in brackets.
				word = strings.Trim(word, "[]")
				code := nearestCode(word)
				if !strings.EqualFold(code, word) {
					return cli.Usagef("%.64q is no reason code; did you mean %s?", word, code)
				}
				cli.Linef(cmd.OutOrStdout(), "%s: %s", code, reason.Meanings()[code])
			}
			return nil
		},
	}
}

func allCodes() []string { return slices.Sorted(maps.Keys(reason.Meanings())) }

func nearestCode(word string) string {
	distance := func(code string) int {
		return levenshtein.ComputeDistance(strings.ToLower(code), strings.ToLower(word))
	}
	return slices.MinFunc(allCodes(), func(a, b string) int { return distance(a) - distance(b) })
}
