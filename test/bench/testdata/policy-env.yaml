# What trustloom adds for the target env, as a policy inside the API server. It looks for no clash, and sets
# each list in one operation, which is the fastest way.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: rival}
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: policy}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
  matchConditions:
    - {name: not-yet-injected, expression: "!object.spec.?volumes.orValue([]).exists(v, v.name == 'trustloom-ca')"}
  variables:
    - name: env
      expression: >-
        ['SSL_CERT_FILE', 'REQUESTS_CA_BUNDLE', 'CURL_CA_BUNDLE', 'GIT_SSL_CAINFO', 'GRPC_DEFAULT_SSL_ROOTS_FILE_PATH']
          .map(name, {'name': name, 'value': '/etc/trustloom/ca-certificates.crt'}) +
        [{'name': 'NODE_EXTRA_CA_CERTS', 'value': '/etc/trustloom/private.crt'}]
    - name: mount
      expression: "{'name': dyn('trustloom-ca'), 'mountPath': dyn('/etc/trustloom'), 'readOnly': dyn(true)}"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: 'add', path: '/metadata/annotations/trustloom.dev~1injected', value: 'env'},
            JSONPatch{op: 'add', path: '/spec/volumes/-', value: {'name': dyn('trustloom-ca'), 'configMap': dyn({'name': 'trustloom-ca'})}}
          ] +
          dyn(object.spec).initContainers.transformList(i, c, JSONPatch{op: 'add', path: '/spec/initContainers/' + string(i) + '/env',
            value: (has(c.env) ? c.env : []) + variables.env}) +
          dyn(object.spec).initContainers.transformList(i, c, JSONPatch{op: 'add', path: '/spec/initContainers/' + string(i) + '/volumeMounts',
            value: (has(c.volumeMounts) ? c.volumeMounts : []) + [variables.mount]}) +
          dyn(object.spec).containers.transformList(i, c, JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/env',
            value: (has(c.env) ? c.env : []) + variables.env}) +
          dyn(object.spec).containers.transformList(i, c, JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/volumeMounts',
            value: (has(c.volumeMounts) ? c.volumeMounts : []) + [variables.mount]})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: rival}
spec: {policyName: rival}
