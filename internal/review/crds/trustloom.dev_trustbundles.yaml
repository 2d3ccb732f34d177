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
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              distrust:
                items:
                  properties:
                    clusterTrustBundle:
                      properties:
                        name:
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    configMap:
                      properties:
                        key:
                          type: string
                        name:
                          minLength: 1
                          type: string
                        selector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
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
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name and selector
                        rule: has(self.name) != has(self.selector)
                    inline:
                      type: string
                    secret:
                      properties:
                        key:
                          minLength: 1
                          type: string
                        name:
                          minLength: 1
                          type: string
                        namespace:
                          type: string
                      required:
                      - key
                      - name
                      type: object
                    sha256:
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
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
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
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              nodes:
                properties:
                  registries:
                    items:
                      type: string
                    maxItems: 1000
                    type: array
                    x-kubernetes-list-type: atomic
                  selector:
                    properties:
                      matchExpressions:
                        items:
                          properties:
                            key:
                              type: string
                            operator:
                              type: string
                            values:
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
                        type: object
                    type: object
                    x-kubernetes-map-type: atomic
                  systemStore:
                    type: boolean
                required:
                - selector
                type: object
              outputs:
                items:
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      type: object
                    configMap:
                      minLength: 1
                      type: string
                    keys:
                      additionalProperties:
                        enum:
                        - pem
                        - pkcs12
                        - jks
                        type: string
                      maxProperties: 16
                      type: object
                    labels:
                      additionalProperties:
                        type: string
                      type: object
                    namespaceSelector:
                      properties:
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                              values:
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
                          type: object
                      type: object
                      x-kubernetes-map-type: atomic
                    secret:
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
                type: boolean
              sources:
                items:
                  properties:
                    clusterTrustBundle:
                      properties:
                        name:
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    configMap:
                      properties:
                        key:
                          type: string
                        name:
                          minLength: 1
                          type: string
                        selector:
                          properties:
                            matchExpressions:
                              items:
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                  values:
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
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of name and selector
                        rule: has(self.name) != has(self.selector)
                    inline:
                      type: string
                    secret:
                      properties:
                        key:
                          minLength: 1
                          type: string
                        name:
                          minLength: 1
                          type: string
                        namespace:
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
            properties:
              blocked:
                items:
                  properties:
                    message:
                      type: string
                    name:
                      type: string
                    output:
                      type: string
                  required:
                  - message
                  - name
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              cas:
                items:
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
                format: int32
                type: integer
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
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
                type: string
              distrusted:
                items:
                  properties:
                    keySHA256:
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
                type: string
              observedGeneration:
                default: -1
                format: int64
                type: integer
              outputObjects:
                format: int32
                type: integer
              outputs:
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
                format: int32
                type: integer
              passedOver:
                format: int32
                type: integer
              pendingPods:
                format: int32
                type: integer
              publicRootsFrom:
                type: string
              revision:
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
