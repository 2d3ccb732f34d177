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
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              cas:
                format: byte
                maxLength: 16384
                type: string
              incomplete:
                maxLength: 256
                type: string
              stores:
                items:
                  properties:
                    heldUntilRestart:
                      format: byte
                      maxLength: 256
                      type: string
                    holds:
                      format: byte
                      maxLength: 256
                      type: string
                    merged:
                      type: boolean
                    path:
                      maxLength: 256
                      type: string
                    unread:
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
