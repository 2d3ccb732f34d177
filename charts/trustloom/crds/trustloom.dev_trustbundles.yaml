---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: trustbundles.trustloom.dev
spec:
  group: trustloom.dev
  names:
    categories:
    - trustloom
    kind: TrustBundle
    listKind: TrustBundleList
    plural: trustbundles
    singular: trustbundle
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.ownCertificates
      name: Own CAs
      type: integer
    - jsonPath: .status.namespaces.current
      name: Namespaces
      type: integer
    - jsonPath: .status.nodes.current
      name: Nodes
      type: integer
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: TrustBundle is a set of certificate authorities that pods should
          trust.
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
            description: TrustBundleSpec says where a bundle's certificates come from.
            properties:
              distrust:
                description: |-
                  Distrust lists CAs that nothing may trust wherever this bundle reaches, whichever bundle, team, public
                  list or image has them. Every other certificate with the same key goes too.
                  A bundle that is created with this field, even as an empty list, and with no sources adds no CA. It has the
                  public roots only if publicRoots is true or it is the default bundle.
                items:
                  description: DistrustEntry is the fingerprint of one certificate,
                    or a source whose certificates are all distrusted.
                  properties:
                    clusterTrustBundle:
                      description: ClusterTrustBundleSource names a ClusterTrustBundle,
                        where the API server serves that kind.
                      properties:
                        name:
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    configMap:
                      description: ConfigMapSource names certificates in ConfigMaps
                        of trustloom's namespace.
                      properties:
                        key:
                          description: Key is the one key to read. Without it, every
                            key is read.
                          type: string
                        name:
                          minLength: 1
                          type: string
                        selector:
                          description: Selector picks ConfigMaps by their labels.
                            At least one must match.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name and selector
                        rule: has(self.name) != has(self.selector)
                    inline:
                      description: Inline is PEM text, or the base64 of a certificate
                        file in any supported format.
                      type: string
                    secret:
                      description: SecretSource names certificates in a Secret that
                        the chart's sourceSecrets lists.
                      properties:
                        key:
                          description: Key is required, since a Secret often holds
                            a private key too.
                          minLength: 1
                          type: string
                        name:
                          minLength: 1
                          type: string
                        namespace:
                          description: Namespace is trustloom's own unless it is given.
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    sha256:
                      description: SHA256 is a certificate's fingerprint in hex, with
                        or without colons.
                      minLength: 1
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of sha256, inline, configMap, secret
                      and clusterTrustBundle
                    rule: '[has(self.sha256), has(self.inline), has(self.configMap),
                      has(self.secret), has(self.clusterTrustBundle)].exists_one(set,
                      set)'
                maxItems: 500
                type: array
                x-kubernetes-list-type: atomic
              namespaceSelector:
                description: |-
                  NamespaceSelector gives the bundle to the injected pods of these namespaces too, whichever
                  bundles they name. An empty one picks all, and without one only those that name it get it.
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
              nodes:
                description: Nodes has the node agent install the own CAs on nodes
                  too.
                properties:
                  registries:
                    description: |-
                      Registries are those for which the container runtime trusts the CAs: HOST or HOST:PORT as an
                      image's name spells it, or "*" for all.
                    items:
                      type: string
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-type: atomic
                  selector:
                    description: Selector picks the nodes. An empty one picks all.
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector
                          requirements. The requirements are ANDed.
                        items:
                          description: |-
                            A label selector requirement is a selector that contains values, a key, and an operator that
                            relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector
                                applies to.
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
                  systemStore:
                    description: SystemStore adds the CAs to the operating system's
                      store.
                    type: boolean
                required:
                - selector
                type: object
              outputs:
                description: Outputs are copies of this bundle alone, for programs
                  that read an object by its name.
                items:
                  description: Output is a ConfigMap or a Secret that holds a bundle
                    in each selected namespace, injected or not.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      type: object
                    configMap:
                      description: ConfigMap is a name that the chart's outputConfigMaps
                        allows.
                      minLength: 1
                      type: string
                    keys:
                      additionalProperties:
                        description: Format is how certificates are written in a file.
                        enum:
                        - pem
                        - pkcs12
                        - jks
                        type: string
                      description: Keys gives the format of each key to write. Without
                        any, ca.crt is written as pem.
                      maxProperties: 16
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      description: Labels and Annotations are put on each object.
                      type: object
                    namespaceSelector:
                      description: NamespaceSelector picks the namespaces. An empty
                        one picks all.
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector
                            requirements. The requirements are ANDed.
                          items:
                            description: |-
                              A label selector requirement is a selector that contains values, a key, and an operator that
                              relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector
                                  applies to.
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
                    secret:
                      description: Secret is a name that the chart's outputSecrets
                        lists.
                      minLength: 1
                      type: string
                  required:
                  - namespaceSelector
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of configMap and secret
                    rule: has(self.configMap) != has(self.secret)
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
              publicRoots:
                description: |-
                  PublicRoots adds the public roots to the bundle's own CAs. If it is unset, injected pods follow the
                  chart's publicRoots, and outputs hold the own CAs alone. Most of the injected variables replace the
                  image's roots, so pods without the public roots no longer trust public sites.
                type: boolean
              sources:
                description: Sources hold the bundle's own CAs.
                items:
                  description: Source is one place that holds certificates.
                  properties:
                    clusterTrustBundle:
                      description: ClusterTrustBundleSource names a ClusterTrustBundle,
                        where the API server serves that kind.
                      properties:
                        name:
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    configMap:
                      description: ConfigMapSource names certificates in ConfigMaps
                        of trustloom's namespace.
                      properties:
                        key:
                          description: Key is the one key to read. Without it, every
                            key is read.
                          type: string
                        name:
                          minLength: 1
                          type: string
                        selector:
                          description: Selector picks ConfigMaps by their labels.
                            At least one must match.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: |-
                                  A label selector requirement is a selector that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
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
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name and selector
                        rule: has(self.name) != has(self.selector)
                    inline:
                      description: Inline is PEM text, or the base64 of a certificate
                        file in any supported format.
                      type: string
                    secret:
                      description: SecretSource names certificates in a Secret that
                        the chart's sourceSecrets lists.
                      properties:
                        key:
                          description: Key is required, since a Secret often holds
                            a private key too.
                          minLength: 1
                          type: string
                        name:
                          minLength: 1
                          type: string
                        namespace:
                          description: Namespace is trustloom's own unless it is given.
                          type: string
                      required:
                      - key
                      - name
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of inline, configMap, secret and clusterTrustBundle
                    rule: '[has(self.inline), has(self.configMap), has(self.secret),
                      has(self.clusterTrustBundle)].exists_one(set, set)'
                maxItems: 1000
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            default: {}
            description: TrustBundleStatus describes the last good content of a bundle
              and how far it has been written.
            properties:
              blocked:
                description: Blocked lists up to 100 namespaces where it could not
                  be written.
                items:
                  description: BlockedNamespace is a namespace in which an object
                    could not be written.
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                    output:
                      description: Output is the object's KIND/NAME if it is an output,
                        and empty for the ConfigMap that pods mount.
                      type: string
                  required:
                  - message
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              cas:
                description: CAs lists up to 100 of the certificates from the sources,
                  the first to expire first.
                items:
                  description: CAStatus describes one certificate.
                  properties:
                    notAfter:
                      format: date-time
                      type: string
                    sha256:
                      type: string
                    subject:
                      type: string
                  required:
                  - notAfter
                  - sha256
                  - subject
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              certificates:
                description: Certificates counts all certificates, the public roots
                  included.
                format: int32
                type: integer
              conditions:
                description: |-
                  Conditions are Ready (the sources are good), Delivered (every namespace has the revision), and
                  Reconciling and Stalled, which tell Helm and Flux to wait or to give up.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deliveredRevision:
                description: DeliveredRevision is the last revision that was written
                  to every namespace that would take it.
                type: string
              distrusted:
                description: Distrusted lists what spec.distrust names, and what the
                  sources mark as rejected.
                items:
                  description: DistrustedCA is one certificate that a bundle distrusts.
                  properties:
                    keySHA256:
                      description: KeySHA256 and Subject are empty until the certificate
                        has been found somewhere.
                      type: string
                    sha256:
                      type: string
                    subject:
                      type: string
                  required:
                  - sha256
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              namespaces:
                description: Namespaces counts where the revision is written, outputs
                  included. Running pods get it later.
                properties:
                  current:
                    format: int32
                    type: integer
                  failed:
                    format: int32
                    type: integer
                  pending:
                    format: int32
                    type: integer
                required:
                - current
                - failed
                - pending
                type: object
              nodes:
                description: Nodes counts the selected nodes by whether the revision
                  is in effect there.
                properties:
                  current:
                    format: int32
                    type: integer
                  failed:
                    format: int32
                    type: integer
                  pending:
                    format: int32
                    type: integer
                required:
                - current
                - failed
                - pending
                type: object
              notProjected:
                description: NotProjected says why a ClusterTrustBundle cannot hold
                  the revision. The bundle's namespaces then get a ConfigMap.
                type: string
              observedGeneration:
                default: -1
                format: int64
                type: integer
              outputObjects:
                description: OutputObjects counts the objects that the bundle has
                  written as outputs, including those that wait to be removed.
                format: int32
                type: integer
              outputs:
                description: Outputs counts the objects of spec.outputs.
                properties:
                  current:
                    format: int32
                    type: integer
                  failed:
                    format: int32
                    type: integer
                  pending:
                    format: int32
                    type: integer
                required:
                - current
                - failed
                - pending
                type: object
              ownCertificates:
                description: OwnCertificates counts the certificates from the sources.
                format: int32
                type: integer
              passedOver:
                description: |-
                  PassedOver counts the namespaces that lack the revision and have the label trustloom.dev/pass-over=true.
                  They are not in the other counts, so nothing waits for them.
                format: int32
                type: integer
              pendingPods:
                description: PendingPods counts the pods in current namespaces whose
                  kubelets may not have refreshed their files.
                format: int32
                type: integer
              publicRootsFrom:
                description: PublicRootsFrom says what decides whether the bundle
                  has the public roots.
                type: string
              revision:
                description: Revision identifies the last good set of certificates.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be at most 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
