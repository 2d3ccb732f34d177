// Package profile is the verb tls-profile, which prints a TLS profile's effective settings, or
// compares a server with them.
package profile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/trustloom/trustloom/internal/cli"
	"github.com/trustloom/trustloom/internal/cli/manifest"
	"github.com/trustloom/trustloom/internal/clustertls"
	"github.com/trustloom/trustloom/policy/tlsprofile"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

const lookupTimeout = 30 * time.Second

var types = []string{"Old", "Intermediate", "Modern"}

// Formats are the ways to print settings, by the name that --output takes.
var Formats = []string{"json", "kubelet", "flags"}

// InFile reads the one profile that a manifest holds.
func InFile(console cli.Console, path string) (tlsprofile.Effective, error) {
	file, err := console.ReadManifest(path)
	if err != nil {
		return tlsprofile.Effective{}, err
	}
	objects := slices.DeleteFunc(file.Objects, func(o *manifest.Object) bool { return !tlsprofile.IsHeldBy(o.GroupKind()) })
	if len(objects) == 0 {
		return tlsprofile.Effective{}, fmt.Errorf("%s: no TLSProfile, APIServer, KubeletConfig or IngressController is in it; check apiVersion and kind", file.Name)
	} else if len(objects) > 1 {
		return tlsprofile.Effective{}, fmt.Errorf("%s: %d objects hold a TLS profile, the first two at lines %d and %d; give a file with one",
			file.Name, len(objects), objects[0].Line, objects[1].Line)
	}
	settings, findings := tlsprofile.Read(objects[0].GroupKind(), objects[0].JSON)
	for _, finding := range findings {
		console.Notef("%s:%d: %s: %s", file.Name, objects[0].Line, finding.Severity, finding)
	}
	if findings.Refused() {
		return tlsprofile.Effective{}, cli.ErrReported
	}
	return settings, nil
}

// Named gives the settings of a type, such as Modern, or of a TLSProfile in the cluster. Only a type's
// name has a capital. In lower case it serves where the cluster has no such object, or there is no cluster.
func Named(ctx context.Context, console cli.Console, name string, connect func() (client.Client, error)) (tlsprofile.Effective, error) {
	asType := slices.IndexFunc(types, func(profile string) bool { return strings.EqualFold(profile, name) })
	if name == strings.ToLower(name) {
		profiles, err := readCluster(ctx, name, connect)
		if typeServes := asType >= 0 && errors.Is(err, cli.ErrNoCluster); err != nil && !typeServes {
			return tlsprofile.Effective{}, fmt.Errorf("looking for TLSProfile %q (only Old, Intermediate and Modern need no cluster): %w", name, err)
		}
		exists := slices.ContainsFunc(profiles.Items, func(p v1alpha1.TLSProfile) bool { return p.Name == name })
		if exists || name == v1alpha1.ClusterTLSProfile {
			choice := profiles.ForNamespace(map[string]string{v1alpha1.AnnotationTLSProfile: name})
			if choice.Profile != name {
				console.Notef("there is no valid TLSProfile %q, so %s applies", name, choice.Source)
			}
			return choice.Effective, nil
		}
	}
	if asType < 0 {
		return tlsprofile.Effective{}, fmt.Errorf("there is no TLS profile %q; name Old, Intermediate, Modern or one from kubectl get tlsprofiles, or use -f FILE", name)
	}
	settings, _ := tlsprofile.Resolve(v1alpha1.TLSProfileSpec{Type: types[asType]})
	return tlsprofile.Effective{TLSSettings: settings}, nil
}

func readCluster(ctx context.Context, name string, connect func() (client.Client, error)) (profiles tlsprofile.Profiles, err error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	reader, err := connect()
	if err != nil {
		return profiles, err
	}
	// Only the cluster's default can come from OpenShift's APIServer, which few people may read.
	profiles, err = clustertls.Read(ctx, reader)
	if errors.Is(err, clustertls.ErrOpenShift) && (name != v1alpha1.ClusterTLSProfile || profiles.ForCluster().Profile != "") {
		return profiles, nil
	}
	return profiles, err
}

// Write prints settings in one of the Formats.
func Write(console cli.Console, format string, settings v1alpha1.TLSSettings) error {
	if format == "json" {
		return console.WriteJSON(settings)
	}
	// Groups are left out, since a program exits on a flag that it does not know.
	if len(settings.Groups) > 0 {
		console.Notef("the groups %s are left out, since Kubernetes 1.34 has no setting for them", strings.Join(settings.Groups, ", "))
	}
	if format == "flags" {
		_, err := fmt.Fprintf(console.Out, "--tls-min-version=%s --tls-cipher-suites=%s\n",
			settings.MinTLSVersion, strings.Join(settings.CipherSuites, ","))
		return err
	}
	// The kubelet gets even an empty list: a drop-in without one would inherit the base file's.
	suites := " []"
	if len(settings.CipherSuites) > 0 {
		suites = "\n- " + strings.Join(settings.CipherSuites, "\n- ")
	}
	_, err := fmt.Fprintf(console.Out, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ntlsMinVersion: %s\ntlsCipherSuites:%s\n",
		settings.MinTLSVersion, suites)
	return err
}
