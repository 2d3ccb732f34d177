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
        description: NodeTrust is the node agent's report on the node of the same
          name.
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
          status:
            description: NodeTrustStatus says what a node has, and whether it is in
              effect.
            properties:
              bundles:
                items:
                  description: NodeBundle is one TrustBundle as a node has it.
                  properties:
                    certificates:
                      description: Certificates counts the bundle's CAs on the node.
                      format: int32
                      type: integer
                    generation:
                      description: Generation is the TrustBundle's generation whose
                        spec.nodes was followed.
                      format: int64
                      type: integer
                    name:
                      type: string
                    revision:
                      description: Revision is the TrustBundle's status.revision that
                        the node's CAs come from.
                      type: string
                    state:
                      description: NodeBundleState says how far a bundle is in effect
                        on a node.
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
                description: |-
                  Conditions are Ready (every bundle is in effect), RestartNeeded and, with the chart's
                  nodeAgent.mergeImages, MergesImages.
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
              containers:
                description: Containers lists up to 1,000 of the node's containers.
                  Some may have ended.
                items:
                  description: NodeContainer says how far the CAs are in one container's
                    own stores.
                  properties:
                    agentAway:
                      description: AgentAway is true if it started while no agent
                        was at work on the node.
                      type: boolean
                    id:
                      description: ID is the first 12 characters of the runtime's
                        ID for the container.
                      type: string
                    inventory:
                      description: Inventory names the CAInventory of its stores,
                        once the agent has read them.
                      type: string
                    message:
                      description: Message names the cause and the fix. Only up to
                        20 containers have one; all get an Event.
                      type: string
                    pinned:
                      description: Pinned has up to 10 of its stores that are left
                        alone, since they hold no public roots.
                      items:
                        type: string
                      type: array
                      x-kubernetes-list-type: atomic
                    reason:
                      description: Reason is empty if all its stores had the CAs before
                        it started, or if it does not have the target image.
                      type: string
                  required:
                  - id
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              inventory:
                description: Inventory names the CAInventory of the node's own stores.
                type: string
              operatingSystem:
                description: OperatingSystem is linux or windows.
                type: string
              problems:
                description: Problems lists up to 50 things that need attention, errors
                  first.
                items:
                  description: NodeProblem is one thing that needs attention on a
                    node.
                  properties:
                    hint:
                      description: Hint names the fix.
                      type: string
                    message:
                      description: Message names the cause.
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
                description: Revision is the revisions of the bundles, joined by commas.
                type: string
              tlsProfile:
                description: TLSProfile names the profile in the kubelet's drop-in.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
