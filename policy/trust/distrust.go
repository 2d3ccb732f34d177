package trust

import (
	"fmt"
	"slices"

	"github.com/trustloom/trustloom/certs"
	"github.com/trustloom/trustloom/internal/reason"
	"github.com/trustloom/trustloom/policy"
	"github.com/trustloom/trustloom/policy/nodes"
	"github.com/trustloom/trustloom/policy/v1alpha1"
)

// mostDistrusted keeps the list small enough for a bundle's status, and for every pod's volume.
const mostDistrusted = 500

// rejectedAmong lists the certificates that a file's OpenSSL trust settings reject. Those that it only trusts for other purposes are not among them.
func rejectedAmong(found []certs.Certificate) certs.Distrust {
	return certs.DistrustOf(slices.DeleteFunc(slices.Clone(found), func(ca certs.Certificate) bool { return !ca.Distrusted })...)
}

// readDistrust returns the entries that can be read, even if the findings refuse others.
func readDistrust(entries []v1alpha1.DistrustEntry, objects *SourceObjects) (list certs.Distrust, findings policy.Findings) {
	for i, entry := range entries {
		where := fmt.Sprintf("distrust[%d]", i)
		if entry.SHA256 == "" {
			found, problems := sourceReader{objects, certs.ReadAll}.read(where, entry.Source())
			list, findings = append(list, certs.DistrustOf(found...)...), append(findings, problems...)
		} else if fingerprint, err := certs.ParseFingerprint(entry.SHA256); err != nil {
			findings = append(findings, policy.Refusef(reason.InvalidSpec, "%s.sha256 is %.100q: %v", where, entry.SHA256, err))
		} else {
			list = append(list, certs.Identity{SHA256: fingerprint})
		}
	}
	if len(list.Unidentified()) > 0 {
		list = list.IdentifyIn(certs.MozillaRoots())
	}
	return list.With(nil), findings
}

func checkDistrustSize(list certs.Distrust) policy.Findings {
	if len(list) <= mostDistrusted {
		return nil
	}
	return policy.Findings{policy.Refusef(reason.TooLarge, "%d certificates are distrusted or marked as rejected, and the limit is %d", len(list), mostDistrusted).
		WithHint("list only those that 'trustloom inventory' finds")}
}

// LearnFromStrangers gives bare fingerprints the keys that were found in teams' and images' certificates, and warns of the rest.
//
// Anyone can make a certificate with another CA's public key, in the hope that an administrator distrusts it.
// So a key is not taken over if a bundled CA or a public root has it under another subject.
func LearnFromStrangers(list, found certs.Distrust, bundled []certs.Certificate) (_ certs.Distrust, warnings policy.Findings) {
	known, unidentified := append(certs.MozillaRoots(), bundled...), list.Unidentified()
	for _, ca := range found {
		victim := slices.IndexFunc(known, func(other certs.Certificate) bool {
			return other.KeySHA256 == ca.KeySHA256 && other.Subject != ca.Subject
		})
		if victim < 0 || !slices.Contains(unidentified, ca.SHA256) {
			list = list.Identify(ca)
			continue
		}
		warnings = append(warnings, policy.Warnf(reason.DistrustUnmatched, "%q (%.8s) has the key of %s, which stays trusted", ca.Subject, ca.SHA256, DescribeCA(known[victim])).
			WithHint("if that key was stolen, list that CA too"))
	}
	if unmatched := found.Unidentified(); len(unmatched) > 0 {
		warnings = append(warnings, policy.Warnf(reason.DistrustUnmatched, "distrust lists %s, which matches no CA in any bundle, team, public list, image or node", policy.ListSome(unmatched)).
			WithHint("compare it with 'trustloom inventory', or give the certificate itself, so that others with its key go too"))
	}
	return list, warnings
}

// DistrustOf takes the list in a bundle's status.
func DistrustOf(status []v1alpha1.DistrustedCA) (list certs.Distrust) {
	for _, ca := range status {
		list = append(list, certs.Identity(ca))
	}
	return list
}

// DistrustOnNode returns what the bundles that select a node distrust, and those that are for the whole cluster.
func DistrustOnNode(bundles []v1alpha1.TrustBundle, nodeLabels map[string]string) (list certs.Distrust) {
	for i := range bundles {
		bundle := &bundles[i]
		isForCluster := bundle.Name == v1alpha1.DefaultBundle || policy.Selector(bundle.Spec.NamespaceSelector).Empty()
		if isForCluster || nodes.SelectsNode(bundle.Spec.Nodes, nodeLabels) {
			list = list.With(DistrustOf(bundle.Status.Distrusted))
		}
	}
	return list
}

// Distrust returns what the namespace's bundles distrust.
func (p *Plan) Distrust() (list certs.Distrust) {
	for _, name := range p.Bundles {
		list = list.With(DistrustOf(p.Catalog.Bundle(name).distrusted))
	}
	return list
}
