secretName: sidekey
tlsSecretName: sidekey-tls

servers:
  wiki:
    url: https://wiki.example.com/mcp
    oauth:
      enterpriseManaged: true
      issuer: https://as.example.com
      clientId: sidekey
      clientSecret: ${file:/run/secrets/sidekey/wiki}

client:
  enterpriseManagedAuth:
    idp:
      issuer: https://idp.example.com
      clientId: sidekey
      clientSecret: ${file:/run/secrets/sidekey/idp}
  proxy:
    callers: { oidc: true }
  store:
    url: rediss://:${file:/run/secrets/sidekey/redis}@valkey.example.com

policy:
  rules:
    - { effect: allow, servers: [wiki], groups: [eng], tools: ["search_*", "get_*"] }
  rateLimits:
    - { servers: [wiki], perMinute: 600 }

# The first two need the Prometheus Operator.
monitoring: { serviceMonitor: true, alerts: true, dashboard: true }
