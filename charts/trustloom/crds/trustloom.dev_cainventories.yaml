---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cainventories.trustloom.dev
spec:
  group: trustloom.dev
  names:
    kind: CAInventory
    listKind: CAInventoryList
    plural: cainventories
    singular: cainventory
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          CAInventory says which CAs the trust stores of a container or a node hold. All that hold the same share one.
          Its name is a checksum of its spec, so no node can change what another has reported. Read it with trustloom inventory.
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
            description: CAInventorySpec names each CA once, and has a bit for it
              in each store.
            properties:
              cas:
                description: |-
                  CAs has the first eight bytes of the SHA-256 of each certificate, in order.
                  It includes those that the agent has taken out of the stores.
                format: byte
                maxLength: 16384
                type: string
              incomplete:
                description: Incomplete says why there may be more stores or CAs.
                maxLength: 256
                type: string
              stores:
                items:
                  description: InventoryStore is one file or folder. Its sets of CAs
                    are big-endian numbers, in which bit N stands for the Nth CA.
                  properties:
                    heldUntilRestart:
                      description: HeldUntilRestart has the CAs that were taken out
                        after a program that is still running may have read them.
                      format: byte
                      maxLength: 256
                      type: string
                    holds:
                      description: Holds has the CAs that are in it, besides those
                        that the agent has added to a container's store.
                      format: byte
                      maxLength: 256
                      type: string
                    merged:
                      description: Merged is true if it also has the CAs of its pod.
                      type: boolean
                    path:
                      maxLength: 256
                      type: string
                    unread:
                      description: Unread says why the agent could not read it.
                      maxLength: 256
                      type: string
                  required:
                  - path
                  type: object
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
