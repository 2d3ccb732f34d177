// Package policyflags has the chart's policy values as flags. Every verb that applies the rules takes the same ones.
package policyflags

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/policy"
)

// Flags hold what the command line gave.
type Flags struct {
	mergeImages *pflag.Flag
	settings    policy.Settings
	mode        string
	delivery    string
	env         []string
	publicRoots bool
}

// Add registers the flags with the chart's defaults, but with the target env, which needs no node agent.
func Add(flags *pflag.FlagSet) *Flags { return AddWithTarget(flags, policy.TargetEnv) }

// AddWithTarget is Add with another default for the targets.
func AddWithTarget(flags *pflag.FlagSet, target string) *Flags {
	f := &Flags{settings: policy.DefaultSettings()}
	s := &f.settings
	flags.BoolVar(&s.Inject, "injection-enabled", s.Inject, "inject in namespaces that have no inject annotation")
	flags.StringSliceVar(&s.Targets, "injection-targets", []string{target}, "targets of namespaces that name none: env, system, java, image")
	flags.StringVar(&f.delivery, "injection-delivery", "configMap", "configMap, or clusterTrustBundle to give a cluster's pods a projection where one serves")
	flags.BoolVar(&f.publicRoots, "public-roots", true, "give pods the public roots too, unless their bundle sets publicRoots")
	flags.BoolVar(&s.TeamCAs, "team-cas", s.TeamCAs, "let a namespace add CAs with a ConfigMap named trustloom-extra-cas")
	flags.BoolVar(&s.MergeImages, "merge-images", false, "the node agent serves the target image (default true if --injection-targets has it)")
	f.mergeImages = flags.Lookup("merge-images")
	flags.StringArrayVar(&f.env, "injection-env", nil, "NAME=VALUE, a further variable for every injected container; may be repeated")
	flags.StringVar(&f.mode, "injection-mode", "enforce", "enforce, or audit to change nothing and say what would change")
	flags.StringSliceVar(&s.ExcludeNamespaces, "exclude-namespaces", s.ExcludeNamespaces, "namespaces that get no trust; * matches anything")
	flags.StringSliceVar(&s.AllowTolerations, "tolerations-allow", s.AllowTolerations, "taint keys that may be tolerated; * matches anything")
	flags.StringSliceVar(&s.DenyTolerations, "tolerations-deny", s.DenyTolerations, "taint keys that are never tolerated")
	flags.StringVar(&s.Restart, "restart-policy", "", "have the controller restart workloads; never, missed or stale is for namespaces that name none")
	flags.StringVar(&s.TLS.MinVersion, "tls-profiles-min-version", "", "the lowest minimum version that a TLS profile may have, such as VersionTLS12")
	flags.StringVar(&s.TLS.MaxVersion, "tls-profiles-max-version", "", "the highest minimum version that a TLS profile may have")
	flags.StringVar(&s.TLS.OpenShiftVersion, "openshift-version", "", "the OpenShift release, which decides where TLS 1.3 is supported (default from the ClusterVersion)")
	// These two lists would fill the screen.
	flags.Lookup("exclude-namespaces").DefValue = "as in the chart"
	flags.Lookup("tolerations-deny").DefValue = "as in the chart"
	return f
}

// Resolve returns the settings once the flags are parsed, or a usage error.
func (f *Flags) Resolve() (policy.Settings, error) {
	if f.mode != "enforce" && f.mode != "audit" {
		return policy.Settings{}, cli.Usagef("--injection-mode is %q; use enforce or audit", f.mode)
	}
	if f.delivery != "configMap" && f.delivery != "clusterTrustBundle" {
		return policy.Settings{}, cli.Usagef("--injection-delivery is %q; use configMap or clusterTrustBundle", f.delivery)
	}
	f.settings.Audit, f.settings.Project = f.mode == "audit", f.delivery == "clusterTrustBundle"
	f.settings.OmitPublicRoots = !f.publicRoots
	if !f.mergeImages.Changed {
		f.settings.MergeImages = slices.Contains(f.settings.Targets, policy.TargetImage)
	}
	for _, pair := range f.env {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return policy.Settings{}, cli.Usagef("--injection-env %q has no value; write NAME=VALUE", pair)
		}
		f.settings.Env = append(f.settings.Env, corev1.EnvVar{Name: name, Value: value})
	}
	if findings := f.settings.Check(); findings.Refused() {
		return policy.Settings{}, cli.Usagef("%s", findings)
	}
	return f.settings, nil
}

// ParseWebhookArgs reads an install's settings and signer names from the arguments of its webhook's container.
func ParseWebhookArgs(args []string) (policy.Settings, []string, error) {
	flags := pflag.NewFlagSet("webhook", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	given, signerNames := Add(flags), flags.StringSlice("signer-names", nil, "")
	// The kubelet turns $$ into $ before the webhook sees it.
	for i, arg := range args {
		args[i] = strings.ReplaceAll(arg, "$$", "$")
	}
	if err := flags.Parse(args); err != nil {
		return policy.Settings{}, nil, err
	}
	settings, err := given.Resolve()
	return settings, *signerNames, err
}
