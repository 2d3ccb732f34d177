package csr_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trustloom/trustloom/internal/testkit/testcsr"
	"github.com/trustloom/trustloom/policy/csr"
)

// A kubelet asks for every address of its Node. Each row has the kinds of address that the code named above it
// puts there, with invented values. allow is the policy from the manual, for a row that needs one.
func TestTheNamesThatKubeletsSend(t *testing.T) {
	for _, c := range []struct{ provider, node, addresses, allow string }{
		// kubernetes-sigs/cloud-provider-azure, pkg/provider/azure_instances_v1.go: getLocalInstanceNodeAddresses.
		{"AKS", "aks-pool1-31415926-vmss00000a", "aks-pool1-31415926-vmss00000a 10.224.0.4 203.0.113.4 fd12::4", ""},

		// kubernetes/cloud-provider-aws, pkg/providers/v1/aws.go: extractIPv4NodeAddresses and extractIPv6NodeAddresses.
		{"EKS", "ip-10-2-3-4.eu-west-1.compute.internal",
			"10.2.3.4 10.2.3.77 203.0.113.4 ip-10-2-3-4.eu-west-1.compute.internal ec2-203-0-113-4.eu-west-1.compute.amazonaws.com", ""},
		{"EKS, named by instance ID", "i-0123456789abcdef0", "10.2.3.4 ip-10-2-3-4.ec2.internal", ""},
		{"EKS, IPv6", "ip-10-2-3-4.ec2.internal", "2001:db8::4 ip-10-2-3-4.ec2.internal", ""},
		// The provider that was built into Kubernetes added the VPC's own domains (kubernetes/kubernetes#79446).
		{"EKS, the VPC's domain", "ip-10-2-3-4.ec2.internal", "10.2.3.4 ip-10-2-3-4.ec2.internal ip-10-2-3-4.corp.example", ""},

		// kubernetes/cloud-provider-gcp, providers/gce/gce_instances.go: nodeAddressesFromInstance has only IP addresses,
		// and NodeAddresses adds the host name from the metadata server.
		{"GKE", "gke-shop-pool-1a2b3c4d-x9z8", "10.128.0.4 203.0.113.4 gke-shop-pool-1a2b3c4d-x9z8", ""},
		{"GKE, metadata", "gke-shop-pool-1a2b3c4d-x9z8", "10.128.0.4 gke-shop-pool-1a2b3c4d-x9z8.europe-west1-b.c.shop.internal", ""},

		// kubernetes/cloud-provider-openstack, pkg/openstack/instances_addresses.go: nodeAddresses.
		{"OpenStack", "worker-1", "192.168.0.4 203.0.113.4 worker-1", ""},
		{"OpenStack, full name", "worker-1.novalocal", "192.168.0.4 worker-1.novalocal", ""},
		{"OpenStack, hostname in the metadata", "worker-1", "192.168.0.4 vm-17.cloud.example", "{dnsNames: [$(NODE), '*.cloud.example']}"},

		// kubernetes/cloud-provider-vsphere, pkg/cloudprovider/vsphere/nodemanager.go: DiscoverNode gives the guest's host name.
		{"vSphere", "worker-1", "Worker-1.corp.example 10.3.0.4", ""},
		{"vSphere, short host name", "worker-1.corp.example", "worker-1 10.3.0.4", ""},
		{"vSphere, another host name", "worker-1", "vm-17.corp.example 10.3.0.4", "{dnsNames: [$(NODE), 'vm-*.corp.example']}"},

		// hetznercloud/hcloud-cloud-controller-manager, hcloud/instances.go: hcloudNodeAddresses and robotNodeAddresses give the server's name.
		{"Hetzner", "worker-1", "worker-1 203.0.113.4 2001:db8:1234::1 10.4.0.4", ""},
		{"Hetzner, renamed server", "worker-1", "bm-17 203.0.113.4", "{dnsNames: [$(NODE), 'bm-*']}"},

		// kubernetes/kubernetes, pkg/kubelet/nodestatus/setters.go: NodeAddress.
		{"kubeadm", "worker-1.corp.example", "192.168.0.4 fd00::4 worker-1.corp.example", ""},
		{"kubeadm, named by its address", "192.168.0.4", "192.168.0.4", ""},
	} {
		addresses := strings.Fields(c.addresses)
		request, want := testcsr.Serving(c.node, addresses...), "Pass"
		if c.allow != "" {
			want = "Refuse NameNotAllowed"
			runCSRCases(t, withNode(csrFacts(t, anyPool+"allow: "+c.allow), c.node, nil, addresses...), csrCase{c.provider + ", with its policy", request, "Pass"})
		}
		runCSRCases(t, withNode(csrFacts(t), c.node, nil, addresses...), csrCase{c.provider, request, want})
	}
}

func TestANameMustBeTiedToItsNode(t *testing.T) {
	for _, name := range []string{"login.corp.example", "n22.corp.example", "x.n2.corp.example", "ip-10-7-0-3.ec2.internal", "ip-10-7-0-22", "a.ip-10-7-0-2.corp.example"} {
		request := testcsr.Serving("n2", "n2", "10.7.0.2", name)
		judge := func(policies ...string) csr.Decision {
			return csr.Judge(csr.NewRequest(request.Object()), withNode(csrFacts(t, policies...), "n2", nil, request.SANs...))
		}
		wantCSR(t, name, judge(), "Refuse NameNotAllowed")
		wantCSR(t, name+" under a policy for subnets", judge(anyPool+"allow: {ipRanges: [10.7.0.0/16]}"), "Refuse NameNotAllowed")
		_, suggested, _ := strings.Cut(judge().Findings.String(), "allows it: ")
		wantCSR(t, name+" under "+suggested, judge(suggested), "Pass")
	}
}

func TestANodeMayNotPoseAsAService(t *testing.T) {
	web := corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web"},
		Spec:       corev1.ServiceSpec{ClusterIPs: []string{"10.96.3.4", "fd96:0::4"}, ExternalIPs: []string{"10.7.0.2"}},
	}
	for address, want := range map[string]string{
		"web.default": "Refuse ReservedAddress", "10.96.3.4": "Refuse ReservedAddress", "fd96::4": "Refuse ReservedAddress",
		// A tenant chooses these, and must not be able to keep a node from its certificate.
		"web": "Pass", "10.7.0.2": "Pass",
	} {
		for _, policies := range [][]string{nil, {anyPool + "allow: {dnsNames: ['*', '*.*'], ipRanges: [10.0.0.0/8, 'fd00::/8']}"}} {
			facts := withNode(csrFacts(t, policies...), "web", nil, address)
			facts.Services = append(facts.Services, web)
			runCSRCases(t, facts, csrCase{fmt.Sprint(address, policies), testcsr.Serving("web", address), want})
		}
	}
}

// These policies are refused when they are written, but an earlier release may have stored them.
func TestANodeGainsNothingByALabelThatItCanSet(t *testing.T) {
	const loose = anyPool + "nodeSelector: {matchLabels: {pool: loose}}\nallow: {dnsNames: [$(NODE), '*.corp.example', localhost], sharedAddresses: [10.0.0.1]}"
	inPool := func(policies ...string) csr.Facts {
		return withNode(csrFacts(t, policies...), "n2", map[string]string{"pool": "loose"}, "n2", "n2.corp.example", "login.corp.example", "localhost", "10.0.0.1")
	}
	runCSRCases(t, inPool(loose), []csrCase{
		{"its own names", testcsr.Serving("n2", "n2", "n2.corp.example"), "Pass"},
		{"a name by pattern", testcsr.Serving("n2", "login.corp.example"), "Refuse NameNotAllowed"},
		{"a reserved name", testcsr.Serving("n2", "localhost"), "Refuse ReservedAddress"},
		{"a shared address", testcsr.Serving("n2", "10.0.0.1"), "Refuse AddressHeld"},
	}...)
	runCSRCases(t, inPool(loose, anyPool+"allow: {dnsNames: [$(NODE)]}"), csrCase{"beside a stricter policy", testcsr.Serving("n2", "n2.corp.example"), "Refuse NameNotAllowed"})
}
