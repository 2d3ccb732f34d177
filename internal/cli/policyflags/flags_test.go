package policyflags

import (
	"slices"
	"testing"
)

func TestParseWebhookArgs(t *testing.T) {
	settings, signers, err := ParseWebhookArgs([]string{
		"webhook", "--namespace=pki", "--of-a-later-release=1", "--injection-mode=audit", "--exclude-namespaces=a,b-*", "--signer-names=example.com/x",
	})
	if err != nil || !settings.Audit || !slices.Equal(settings.ExcludeNamespaces, []string{"a", "b-*"}) || !slices.Equal(signers, []string{"example.com/x"}) {
		t.Errorf("got %+v, %q and error %v", settings, signers, err)
	}
}
