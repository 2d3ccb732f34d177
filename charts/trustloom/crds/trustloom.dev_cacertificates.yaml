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
        description: |-
          CACertificate holds a certificate that a CAInventory names, unless that is a public root. It makes nothing trust it.
          Its name is the first 16 digits of the certificate's SHA-256.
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
            description: CACertificateSpec is one certificate.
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
