package containers

import (
	"strings"
	"testing"

	"github.com/containerd/nri/pkg/api"
	"github.com/moby/sys/mountinfo"

	"github.com/trustloom/trustloom/internal/node/containers/merge"
)

func TestOnlyTheKubeletsOwnVolumeIsRead(t *testing.T) {
	const volumes = "/var/lib/kubelet/pods/uid-1/volumes/kubernetes.io~"
	for source, want := range map[string]bool{
		volumes + "configmap/trustloom-ca":                                         true,
		volumes + "projected/trustloom-ca":                                         true,
		volumes + "configmap/other":                                                false,
		volumes + "empty-dir/trustloom-ca":                                         false,
		volumes + "nfs/trustloom-ca":                                               false,
		"/var/lib/kubelet/pods/uid-2/volumes/kubernetes.io~configmap/trustloom-ca": false,
		"/var/lib/kubelet/pods/uid-1/volume-subpaths/trustloom-ca/app/0":           false,
		"/etc/trustloom-ca":                                                        false,
	} {
		described := &api.Container{Mounts: []*api.Mount{{Destination: "/etc/trustloom/", Source: source}}}
		for injected, hasTarget := range map[string]bool{"image": true, "env,image": true, "env": false, "": false} {
			pod := &api.PodSandbox{Uid: "uid-1", Annotations: map[string]string{"trustloom.dev/injected": injected}}
			if got := trustVolume(pod, described); (got == source) != (want && hasTarget) {
				t.Errorf("%s with the targets %q gave %q", source, injected, got)
			}
		}
	}
}

func TestAContainersOwnVariablesAreKept(t *testing.T) {
	for env, want := range map[string]string{
		"PATH=/bin": "NODE_EXTRA_CA_CERTS UV_SYSTEM_CERTS UV_NATIVE_TLS PIXI_TLS_ROOT_CERTS DENO_TLS_CA_STORE",
		"NODE_EXTRA_CA_CERTS= SSL_CERT_FILE=/own":                                "NODE_EXTRA_CA_CERTS",
		"NODE_EXTRA_CA_CERTS=/own UV_NATIVE_TLS=0 DENO_TLS_CA_STORE=mozilla":     "PIXI_TLS_ROOT_CERTS",
		"NODE_EXTRA_CA_CERTS=/own UV_SYSTEM_CERTS=no PIXI_TLS_ROOT_CERTS=webpki": "DENO_TLS_CA_STORE",
	} {
		var got []string
		for _, variable := range missingVariables(&api.PodSandbox{}, &api.Container{Env: strings.Fields(env)}) {
			got = append(got, variable.GetKey())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %s it adds %q, want %q", env, got, want)
		}
	}
}

func TestOnlyWhatARestartWouldFixIsCalledLate(t *testing.T) {
	damaged := merge.Ledger{Stores: []*merge.Store{{Path: "/a", Problem: "damaged"}}}
	for want, saved := range map[string]record{
		"":                          {Attended: true, Searched: true},
		"MergePending":              {Attended: true},
		"MergedLate":                {Attended: true, Searched: true, Late: true, NewImage: true},
		"MergedLate SearchCutShort": {Attended: true, Searched: true, Late: true, SearchProblem: "too deep"},
		"ImageTooSlow":              {Attended: true, Searched: true, Late: true, TooSlow: true},
		"MergedLate StoreNotMerged": {Ledger: damaged},
		"SearchCutShort":            {Attended: true, Searched: true, SearchProblem: "too deep"},
	} {
		var got []string
		for _, finding := range saved.findings() {
			got = append(got, finding.Reason)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v gave %q, want %q", saved, got, want)
		}
	}
}

func TestSkippedVariablesAreNotAdded(t *testing.T) {
	for skipped, want := range map[string]int{"UV_SYSTEM_CERTS": 3, "NODE_EXTRA_CA_CERTS": 4, "NODE_EXTRA_CA_CERTS,UV_NATIVE_TLS,DENO_TLS_CA_STORE": 1} {
		pod := &api.PodSandbox{Annotations: map[string]string{"trustloom.dev/image-skip-env": skipped}}
		if got := missingVariables(pod, &api.Container{}); len(got) != want {
			t.Errorf("without %s it adds %v", skipped, got)
		}
	}
}

func TestLayersAreFoundInEachRuntimesSpelling(t *testing.T) {
	for options, want := range map[string]string{
		"rw,lowerdir=/s/2/fs:/s/1/fs,upperdir=/s/3/fs,workdir=/s/3/work": "/s/2/fs /s/1/fs",
		"rw,lowerdir=2/fs:1/fs,upperdir=/s/3/fs":                         "/s/2/fs /s/1/fs",
		"rw,lowerdir=l/B:l/A::l/data,upperdir=id/diff":                   "/overlay/l/B /overlay/l/A",
		"rw,lowerdir+=/s/2/fs,lowerdir+=/s/1/fs":                         "/s/2/fs /s/1/fs",
		"rw,subvol=/3":                                                   "",
	} {
		got := lowerFolders(&mountinfo.Info{Mountpoint: "/overlay/id/merged", VFSOptions: options})
		if strings.Join(got, " ") != want {
			t.Errorf("%s gave %q", options, got)
		}
	}
}
