---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: cacertificates.trustloom.dev
spec:
  group: trustloom.dev
  names:
    kind: CACertificate
    listKind: CACertificateList
    plural: cacertificates
    singular: cacertificate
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
              der:
                format: byte
                maxLength: 16384
                type: string
            required:
            - der
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
