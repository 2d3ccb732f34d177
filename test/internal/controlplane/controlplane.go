// Package controlplane runs trustloom against a real etcd and API server, with no node and no root.
// It installs the real chart, and runs each Deployment's command as a local process under its ServiceAccount.
package controlplane

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/trustloom/trustloom/test/internal/kubetest"
	"github.com/trustloom/trustloom/test/internal/process"
)

// ControlPlane is a running etcd and API server, with trustloom's CRDs.
type ControlPlane struct {
	*kubetest.API
	// Binary is the trustloom program, built from this checkout.
	Binary string
	// Roles are the chart's Deployments, by the name of their verb.
	Roles map[string]*Role
	// WebhookPort is where the webhook serves on 127.0.0.1.
	WebhookPort int

	environment *envtest.Environment
	folder      string
	logs        string
}

// ProjectionFlags have the API server serve ClusterTrustBundles and keep their projection in pods.
var ProjectionFlags = []string{"feature-gates=ClusterTrustBundle=true,ClusterTrustBundleProjection=true", "runtime-config=certificates.k8s.io/v1beta1=true"}

// ServesProjections tells Install of ProjectionFlags, since it renders the chart without asking the cluster.
const ServesProjections = "--api-versions=certificates.k8s.io/v1beta1/ClusterTrustBundle"

// Start starts a control plane, whose logs go to .build/logs/name. apiServerFlags are NAME=VALUE.
func Start(name string, apiServerFlags ...string) (cp *ControlPlane, err error) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		return nil, errors.New("KUBEBUILDER_ASSETS is not set: run this through make, which fetches etcd, kube-apiserver, kubectl and helm")
	}
	cp = &ControlPlane{Roles: map[string]*Role{}, environment: &envtest.Environment{
		CRDDirectoryPaths:        []string{process.InRepo("charts", "trustloom", "crds")},
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: kubetest.Patience,
		ControlPlaneStopTimeout:  kubetest.Patience,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: kubetest.Patience},
	}}
	for _, flag := range apiServerFlags {
		name, value, _ := strings.Cut(flag, "=")
		cp.environment.ControlPlane.GetAPIServer().Configure().Append(name, value)
	}
	if cp.logs, err = process.LogFolder(name); err != nil {
		return nil, err
	}
	if cp.folder, err = os.MkdirTemp("", "trustloom-"); err != nil {
		return nil, err
	}
	if cp.WebhookPort, err = FreePort(); err != nil {
		return nil, err
	}
	if cp.Binary, err = program(); err != nil {
		return nil, err
	}
	log.SetLogger(logr.Discard())
	config, err := cp.environment.Start()
	if err != nil {
		return nil, err
	}
	cp.API, err = kubetest.Connect(config, filepath.Join(cp.folder, "admin.kubeconfig"))
	return cp, err
}

// EtcdFolder returns where etcd keeps its data.
func (cp *ControlPlane) EtcdFolder() string { return cp.environment.ControlPlane.Etcd.DataDir }

// EtcdURL returns where etcd serves its clients.
func (cp *ControlPlane) EtcdURL() string { return cp.environment.ControlPlane.Etcd.URL.String() }

// Stop ends every process. It fails if one of trustloom's did not stop cleanly, as after a data race.
func (cp *ControlPlane) Stop() error {
	return errors.Join(cp.stopRoles(), cp.environment.Stop(), os.RemoveAll(cp.folder))
}

func (cp *ControlPlane) stopRoles() (err error) {
	for name, role := range cp.Roles {
		err = errors.Join(err, role.Stop())
		delete(cp.Roles, name)
	}
	return err
}
