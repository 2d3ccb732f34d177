---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodetrusts.trustloom.dev
spec:
  group: trustloom.dev
  names:
    categories:
    - trustloom
    kind: NodeTrust
    listKind: NodeTrustList
    plural: nodetrusts
    singular: nodetrust
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .status.conditions[?(@.type=="RestartNeeded")].status
      name: Restart needed
      type: string
    - jsonPath: .status.conditions[?(@.type=="MergesImages")].status
      name: Merges images
      type: string
    - jsonPath: .status.tlsProfile
      name: TLS profile
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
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
          status:
            properties:
              bundles:
                items:
                  properties:
                    certificates:
                      format: int32
                      type: integer
                    generation:
                      format: int64
                      type: integer
                    name:
                      type: string
                    revision:
                      type: string
                    state:
                      enum:
                      - Current
                      - Pending
                      - Failed
                      - Retained
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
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
              containers:
                items:
                  properties:
                    agentAway:
                      type: boolean
                    id:
                      type: string
                    inventory:
                      type: string
                    message:
                      type: string
                    pinned:
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    reason:
                      type: string
                  required:
                  - id
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              inventory:
                type: string
              operatingSystem:
                type: string
              problems:
                items:
                  properties:
                    hint:
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    severity:
                      enum:
                      - error
                      - warning
                      type: string
                  required:
                  - message
                  - reason
                  - severity
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              revision:
                type: string
              tlsProfile:
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
