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
        description: Signer makes trustloom sign the approved requests of one signer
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
          spec:
            description: SignerSpec ties a signer name to a CA.
            properties:
              secretName:
                description: |-
                  SecretName is a TLS Secret in trustloom's namespace, labelled trustloom.dev/signing-cert=true.
                  Its ca.crt may hold the CAs above the one in tls.crt.
                maxLength: 253
                minLength: 1
                type: string
              signerName:
                description: SignerName must be among the chart's approver.signerNames.
                  It can have only one Signer.
                maxLength: 571
                minLength: 1
                type: string
              trustBundles:
                description: TrustBundles must deliver a CA before it signs, even
                  the first. A bundle that holds the CA in use need not be listed.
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
            description: SignerStatus says whether the signer signs, and with what.
            properties:
              candidates:
                description: Candidates are the CAs that secretName could name.
                items:
                  description: CandidateCA is the certificate in a signing Secret.
                  properties:
                    certificatePEM:
                      type: string
                    chainPEM:
                      description: ChainPEM is that certificate, followed by those
                        of the CAs above it.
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
                description: |-
                  Certificate is the CA in use. While the signer is stopped it is the last that was, since what
                  that CA issued still needs to be trusted.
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
                description: CertificatePEM is that CA's certificate.
                type: string
              chainPEM:
                description: ChainPEM is that CA's certificate, followed by those
                  of the CAs above it in the Secret's ca.crt.
                type: string
              conditions:
                description: |-
                  Conditions has Ready, which is true while the signer signs, and Trusted, which is true while
                  all of trustBundles hold the CA in use.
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
              observedGeneration:
                default: -1
                format: int64
                type: integer
              signedWith:
                description: SignedWith lists the CAs from which this Signer has issued
                  certificates that are still valid.
                items:
                  description: UsedCA is a CA that a Signer has signed with.
                  properties:
                    chainPEM:
                      description: ChainPEM is the CA's certificate, followed by those
                        of the CAs above it.
                      type: string
                    lastExpiry:
                      description: LastExpiry is when the last certificate from it
                        expires, rounded up to the minute.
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
                description: TrustBundles must deliver the next CA before it signs.
                  They are those in the spec, and those that hold the CA in use.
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
