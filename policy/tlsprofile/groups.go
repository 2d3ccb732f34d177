package tlsprofile

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/internal/ciphers"
	"github.com/trustloom/trustloom/policy/internal/spelling"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// otherGroupNames are what OpenSSL, Go and NIST call three of the groups.
var otherGroupNames = map[string]string{
	"prime256v1": "secp256r1", "P-256": "secp256r1", "CurveP256": "secp256r1",
	"P-384": "secp384r1", "CurveP384": "secp384r1", "P-521": "secp521r1", "CurveP521": "secp521r1",
}

// CurvePreferences gives the groups of settings as a tls.Config takes them. It is nil if there are none.
func CurvePreferences(settings v1alpha1.TLSSettings) (curves []tls.CurveID) {
	for _, name := range settings.Groups {
		if id, known := ciphers.Groups[name]; known {
			curves = append(curves, id)
		}
	}
	return curves
}

// groups returns the profile's list, or nil if it has none or checkGroups refuses it.
func (h holder) groups() []string {
	if h.profile.Custom == nil || h.checkGroups().Refused() {
		return nil
	}
	return slices.Clone(h.profile.Custom.Groups)
}

// checkGroups has OpenShift's rule for every kind: at least one group, each known and none twice.
func (h holder) checkGroups() policy.Findings {
	if h.profile.Custom == nil || h.profile.Custom.Groups == nil {
		return nil
	}
	groups, field := h.profile.Custom.Groups, h.path()+".custom.groups"
	if len(groups) == 0 {
		return policy.Findings{policy.Refusef(reason.BadGroups, "%s is empty", field).WithHint("list at least one, or leave the field out for the server's default")}
	}
	for i, name := range groups {
		_, known := ciphers.Groups[name]
		switch {
		case json.Valid([]byte(name)):
			return policy.Findings{policy.Refusef(reason.BadGroups, "%s is not a list of names", field).WithHint("write it as in [X25519MLKEM768, X25519]")}
		case !known:
			names := slices.Sorted(maps.Keys(ciphers.Groups))
			return policy.Findings{policy.Refusef(reason.BadGroups, "%s: unknown group %.64q", field, name).
				WithHint("did you mean %s? The groups are %s", cmp.Or(otherGroupNames[name], spelling.Nearest(name, names)), strings.Join(names, ", "))}
		case slices.Contains(groups[:i], name):
			return policy.Findings{policy.Refusef(reason.BadGroups, "%s has %s twice", field, name).WithHint("remove one")}
		}
	}
	if !slices.ContainsFunc(groups, func(name string) bool { return !strings.Contains(name, "MLKEM") }) {
		return policy.Findings{policy.Warnf(reason.ExcludesPeers, "%s has only post-quantum groups, which shuts out TLS 1.2 and older clients", field).
			WithHint("add X25519, unless all have one of these")}
	}
	return nil
}
