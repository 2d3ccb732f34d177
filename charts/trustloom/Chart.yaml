apiVersion: v2
name: trustloom
description: Makes every pod trust your certificate authorities
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
home: https://github.com/trustloom/trustloom
keywords: [certificates, ca, tls, admission]
annotations:
  artifacthub.io/license: Apache-2.0
