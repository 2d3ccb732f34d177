# Optional. With no policy, a node gets a certificate for its own names and the IP addresses that its Node lists.
# With this one, those must also be in your node network and domain.
apiVersion: trustloom.dev/v1alpha1
kind: CSRPolicy
metadata:
  name: kubelets
spec:
  signerName: kubernetes.io/kubelet-serving
  allow:
    ipRanges: [10.0.0.0/8]
    dnsNames: ["$(NODE)", "$(NODE).example.com"]
