# A firewall inspects TLS. Pods and image pulls trust its CA, and missed pods are replaced.
nodeAgent:
  enabled: true
restart:
  enabled: true
