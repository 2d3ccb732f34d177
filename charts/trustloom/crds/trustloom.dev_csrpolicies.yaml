---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: csrpolicies.trustloom.dev
spec:
  group: trustloom.dev
  names:
    categories:
    - trustloom
    kind: CSRPolicy
    listKind: CSRPolicyList
    plural: csrpolicies
    singular: csrpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.signerName
      name: Signer
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: CSRPolicy says who may ask a signer for what. A request passes
          if one enforcing policy passes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: CSRPolicySpec selects requests and limits what they may hold.
            properties:
              allow:
                description: |-
                  Allow lists what a request may hold. For a custom signer, what is not listed is refused. For a
                  kubelet signer, a list that is not empty says which of its Node's addresses a node may have.
                properties:
                  commonNames:
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  countries:
                    description: Countries are the subject's C, such as DE.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  dnsNames:
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  ipRanges:
                    description: IPRanges are subnets, such as 10.0.0.0/16, or single
                      addresses.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  localities:
                    description: Localities are the subject's L.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  organizationalUnits:
                    description: OrganizationalUnits are the subject's OU. In this
                      list and the next three, * is as in organizations.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  organizations:
                    description: |-
                      Organizations are groups to Kubernetes. Here * is any text without the syntax of a distinguished
                      name, such as a comma. It never matches a privileged group such as system:masters.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  provinces:
                    description: Provinces are the subject's ST.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  sharedAddresses:
                    description: |-
                      SharedAddresses are IP addresses and DNS names that all the selected nodes may have in their
                      serving certificates, such as a NAT address or a virtual IP. They are not patterns.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  uris:
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  usages:
                    description: Usages are spelt as in a CertificateSigningRequest,
                      such as "server auth".
                    items:
                      description: "KeyUsage specifies valid usage contexts for keys.\nSee:\n\n\thttps://tools.ietf.org/html/rfc5280#section-4.2.1.3\n\thttps://tools.ietf.org/html/rfc5280#section-4.2.1.12"
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              maxDuration:
                description: |-
                  MaxDuration, such as 24h, is the longest life that a request may ask for. A Signer gives this
                  much to a request that does not say. With no Signer, each request must say, which kubelets cannot.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be at least 10m, in h, m and s, as in 720h
                  rule: self.matches('^([0-9]+([.][0-9]+)?(h|m|s))+$') && duration(self)
                    >= duration('10m')
              mode:
                default: Enforce
                description: Mode Audit warns and records Events, but neither refuses
                  nor approves.
                enum:
                - Enforce
                - Audit
                type: string
              namespaceSelector:
                description: |-
                  NamespaceSelector selects the namespace of a CertificateRequest, or of the ServiceAccount that
                  made a CertificateSigningRequest. Without it, any will do.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              nodeSelector:
                description: |-
                  NodeSelector is the pool that a kubelet signer's policy is for. Its labels must be ones that a node cannot
                  set, such as those under node-restriction.kubernetes.io/. Without it, every node is selected.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              protectReadyNodes:
                description: ProtectReadyNodes lets only a Ready node itself ask for
                  a client certificate in its name. It is true if left out.
                type: boolean
              requesters:
                description: |-
                  Requesters may use this policy. Empty means nobody for a custom signer, and anybody for the
                  kubelet signers and for cert-manager's CertificateRequests.
                properties:
                  groups:
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  users:
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              signerName:
                description: |-
                  SignerName is a signer, or DOMAIN/* for all of a domain's. A cert-manager issuer is
                  clusterissuers.cert-manager.io/NAME or issuers.cert-manager.io/NAMESPACE.NAME.
                maxLength: 571
                minLength: 1
                type: string
            required:
            - signerName
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
