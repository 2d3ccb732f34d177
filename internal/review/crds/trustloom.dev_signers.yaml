---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/ignore-healthcheck: "true"
    controller-gen.kubebuilder.io/version: v0.23.0
  name: signers.trustloom.dev
spec:
  group: trustloom.dev
  names:
    categories:
    - trustloom
    kind: Signer
    listKind: SignerList
    plural: signers
    singular: signer
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.signerName
      name: Signer
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.certificate.notAfter
      name: CA expires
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
              secretName:
                maxLength: 253
                minLength: 1
                type: string
              signerName:
                maxLength: 571
                minLength: 1
                type: string
              trustBundles:
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
                  type: string
                maxItems: 16
                type: array
                x-kubernetes-list-type: set
            required:
            - secretName
            - signerName
            type: object
          status:
            default: {}
            properties:
              candidates:
                items:
                  properties:
                    certificatePEM:
                      type: string
                    chainPEM:
                      type: string
                    secretName:
                      type: string
                  required:
                  - certificatePEM
                  - secretName
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              certificate:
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
              certificatePEM:
                type: string
              chainPEM:
                type: string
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
              observedGeneration:
                default: -1
                format: int64
                type: integer
              signedWith:
                items:
                  properties:
                    chainPEM:
                      type: string
                    lastExpiry:
                      format: date-time
                      type: string
                    sha256:
                      type: string
                    subject:
                      type: string
                  required:
                  - chainPEM
                  - lastExpiry
                  - sha256
                  - subject
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              trustBundles:
                items:
                  type: string
                type: array
                x-kubernetes-list-type: set
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
