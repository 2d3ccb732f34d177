package systemstore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/node/host"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
)

// Family is a group of Linux distributions that keep their store in the same way.
type Family struct {
	// IDs are values of ID and ID_LIKE in os-release.
	IDs []string
	// Anchors is the folder for added CAs, whose files must end in Suffix.
	Anchors, Suffix string
	// Command rebuilds Bundle, and is in one of CommandFolders.
	Command, Bundle string
	// links is where Command leaves dead links to an anchor that is gone.
	links string
}

// Families are the systems whose stores trustloom can keep.
var Families = []Family{
	{
		IDs:     []string{"debian", "ubuntu"},
		Anchors: "/usr/local/share/ca-certificates", Suffix: ".crt",
		Command: "update-ca-certificates", Bundle: "/etc/ssl/certs/ca-certificates.crt",
		links: "/etc/ssl/certs",
	},
	{
		IDs:     []string{"rhel", "fedora", "centos", "amzn", "azurelinux", "mariner"},
		Anchors: "/etc/pki/ca-trust/source/anchors", Suffix: ".crt",
		Command: "update-ca-trust", Bundle: "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
	},
	{
		IDs:     []string{"suse", "opensuse", "sles"},
		Anchors: "/etc/pki/trust/anchors", Suffix: ".crt",
		Command: "update-ca-certificates", Bundle: "/var/lib/ca-certificates/ca-bundle.pem",
	},
	{
		IDs:     []string{"flatcar"},
		Anchors: "/etc/ssl/certs", Suffix: ".pem",
		Command: "update-ca-certificates", Bundle: "/etc/ssl/certs/ca-certificates.crt",
		links: "/etc/ssl/certs",
	},
}

// CommandFolders are where an update command may be.
var CommandFolders = []string{"/usr/sbin", "/usr/bin", "/sbin", "/bin"}

const (
	anchorPrefix     = "trustloom-"
	anchorHashLength = 16
)

// AnchorName is the name of a CA's file, without the family's suffix.
func AnchorName(ca certs.Certificate) string { return anchorName(ca.SHA256()) }

func anchorName(hash string) string { return anchorPrefix + hash[:anchorHashLength] }

// isAnchorName is strict, so that somebody's own trustloom-corp.crt is not taken for trustloom's.
func isAnchorName(name string) bool {
	hash, ok := strings.CutPrefix(name, anchorPrefix)
	return ok && len(hash) == anchorHashLength && strings.Trim(hash, "0123456789abcdef") == ""
}

const leaveItOut = ", and set nodes.systemStore to false for these nodes"

// closedSystems holds, by os-release ID, the advice for systems whose store cannot be changed by writing files.
var closedSystems = map[string]string{
	"bottlerocket": "add the CAs to settings.pki in the node's user data",
	"cos":          "for pulls on GKE, put the CAs in the node pool's containerdConfig.privateRegistryAccessConfig",
	"talos":        "add a TrustedRootsConfig document to the machine configuration",
}

// familyOf finds the node's family, or says why its store cannot be kept.
func familyOf(h *host.Host) (Family, policy.Findings) {
	release := osRelease(h)
	name := cmp.Or(release["PRETTY_NAME"], release["ID"], "a system with no os-release")
	if release["ID"] == "rhcos" || release["ID"] == "scos" || release["OPENSHIFT_VERSION"] != "" || h.IsFolder("/etc/machine-config-daemon") {
		return Family{}, host.Failure(reason.StoreUnsupported, "OpenShift's Machine Config Operator owns the system store",
			"put the CAs in the ConfigMap that spec.trustedCA of proxy/cluster names"+leaveItOut)
	}
	if hint, closed := closedSystems[release["ID"]]; closed {
		return Family{}, host.Failure(reason.StoreUnsupported, fmt.Sprintf("the system store of %s is read-only", name), hint+leaveItOut)
	}
	for _, id := range strings.Fields(release["ID"] + " " + release["ID_LIKE"]) {
		for _, family := range Families {
			if slices.Contains(family.IDs, id) {
				return family, nil
			}
		}
	}
	return Family{}, host.Failure(reason.StoreUnsupported, fmt.Sprintf("%s is not of the Debian, RHEL, SUSE or Flatcar family", name),
		"put the CAs in the node's image"+leaveItOut)
}

func osRelease(h *host.Host) map[string]string {
	content, err := h.Read("/etc/os-release")
	if err != nil {
		content, _ = h.Read("/usr/lib/os-release")
	}
	values := map[string]string{}
	for line := range strings.Lines(string(content)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.Trim(value, `"'`)
	}
	return values
}
