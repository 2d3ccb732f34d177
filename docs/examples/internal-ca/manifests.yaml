# Workloads of the namespace shop get server certificates for their own Services.
# Nothing renews them. For delivery and renewal, ask through cert-manager: see ../../certificates.md#cert-manager.
# First put the CA, which must be in the default bundle, in a Secret:
#   kubectl -n trustloom create secret tls internal-ca --cert=ca.crt --key=ca.key
#   kubectl -n trustloom label secret internal-ca trustloom.dev/signing-cert=true
apiVersion: trustloom.dev/v1alpha1
kind: Signer
metadata:
  name: internal
spec:
  signerName: example.com/internal
  secretName: internal-ca
---
apiVersion: trustloom.dev/v1alpha1
kind: CSRPolicy
metadata:
  name: shop
spec:
  signerName: example.com/internal
  requesters:
    groups: ["system:serviceaccounts:shop"]
  allow:
    commonNames: ["*.$(NAMESPACE).svc", "*.$(NAMESPACE).svc.cluster.local"]
    dnsNames: ["*.$(NAMESPACE).svc", "*.$(NAMESPACE).svc.cluster.local"]
    usages: [digital signature, key encipherment, server auth]
  maxDuration: 24h
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: certificate-requester
rules:
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [create, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shop-requests-certificates
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: certificate-requester
subjects:
  - kind: Group
    name: system:serviceaccounts:shop
