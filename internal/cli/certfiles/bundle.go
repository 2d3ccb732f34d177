// Package certfiles is the verbs that turn certificate files into others: bundle and split.
package certfiles

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy/trust"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// BundleOptions are the flags of bundle.
type BundleOptions struct {
	Files, Without           []string
	PublicRoots, DropExpired bool
	Format                   string
}

// Bundle writes the certificates of the files as one bundle.
func Bundle(console cli.Console, options BundleOptions, now time.Time) error {
	format := v1alpha1.Format(strings.ToLower(options.Format))
	switch {
	case format != v1alpha1.FormatPEM && format != v1alpha1.FormatJKS && format != v1alpha1.FormatPKCS12:
		return cli.Usagef("--format is %q, and must be pem, jks or pkcs12", options.Format)
	case len(options.Files) == 0 && !options.PublicRoots:
		return cli.Usagef("name at least one certificate file or folder, or give --public-roots")
	case format != v1alpha1.FormatPEM && cli.IsTerminal(console.Out):
		return cli.Usagef("a %s store is binary, so redirect it to a file", format)
	}

	all, err := Read(console, options, now)
	if err != nil {
		return err
	}
	if options.PublicRoots {
		all = append(all, certs.PublicRoots()...)
	}
	if len(options.Without) > 0 {
		if all, err = leaveOut(console, all, options.Without); err != nil {
			return err
		}
	}
	if options.DropExpired {
		all = slices.DeleteFunc(all, func(certificate certs.Certificate) bool { return now.After(certificate.NotAfter) })
	}
	total := len(certs.NewBundle(all).Certificates())
	if total == 0 {
		return errors.New("no certificate is left to write; add a file with a CA that is still valid and wanted")
	}
	encoded, err := trust.Content{Own: all}.Encode(format)
	if err != nil {
		return err
	}
	if _, err := console.Out.Write(encoded); err != nil {
		return fmt.Errorf("write the bundle: %w", err)
	}
	console.Notef("bundled %s", cli.Count(total, "distinct certificate"))
	return nil
}

// leaveOut removes just the certificates that the files hold. A renewal with the same key stays, since it is often the successor.
func leaveOut(console cli.Console, all []certs.Certificate, paths []string) ([]certs.Certificate, error) {
	unwanted, err := read(console, paths, func(string, certs.Certificate) {})
	if err != nil {
		return nil, err
	}
	list := certs.DistrustOf(unwanted...)
	kept := slices.DeleteFunc(slices.Clone(all), func(ca certs.Certificate) bool { return slices.Contains(list, ca.Identity()) })
	if len(kept) == len(all) {
		return nil, errors.New("no certificate of --without is in the bundle; check both files with trustloom check")
	}
	_, twins := list.Split(certs.NewBundle(kept).Certificates())
	for _, twin := range twins {
		console.Notef("warning: %s stays, and has the key of a certificate that was left out; if that key was stolen, leave this one out too", trust.DescribeCA(twin))
	}
	return kept, nil
}

// Read returns the certificates of the files. It prints the problems of every file before it fails.
func Read(console cli.Console, options BundleOptions, now time.Time) ([]certs.Certificate, error) {
	warned := map[certs.Warning]bool{}
	return read(console, options.Files, func(name string, certificate certs.Certificate) {
		for _, warning := range bundleWarnings(certificate, options.DropExpired, now) {
			if !warned[warning] {
				warned[warning] = true
				console.Notef("warning: %s: %s; %s", name, warning.Message, warning.Hint)
			}
		}
	})
}

// read calls found with each certificate and the name of its file.
func read(console cli.Console, paths []string, found func(name string, certificate certs.Certificate)) ([]certs.Certificate, error) {
	files, err := cli.ListFiles(paths)
	if err != nil {
		return nil, err
	}
	var all []certs.Certificate
	failed := false
	for _, file := range files {
		name, data, err := console.Read(file.Path)
		var certificates []certs.Certificate
		if err == nil {
			certificates, err = certs.Read(name, data)
		}
		if file.InFolder && cli.HoldsNoCertificate(err) {
			console.Notef("skipped %s, which has no certificate", name)
		} else if err != nil {
			failed = true
			console.Fail(err)
		}
		for _, certificate := range certificates {
			found(name, certificate)
		}
		all = append(all, certificates...)
	}
	if failed {
		return nil, cli.ErrReported
	}
	if len(all) == 0 && len(files) > 0 {
		return nil, errors.New("none of the files holds a certificate; check the folder's path")
	}
	return all, nil
}

// bundleWarnings says only that a certificate is dropped, if it is.
func bundleWarnings(certificate certs.Certificate, dropExpired bool, now time.Time) []certs.Warning {
	warnings := certificate.Warnings(now)
	for _, warning := range warnings {
		if dropExpired && warning.Reason == reason.Expired {
			warning.Hint = "it is left out"
			return []certs.Warning{warning}
		}
	}
	return warnings
}
