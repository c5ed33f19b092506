# Traefik asks ratelimitd about each request: traefik --configFile traefik.yml
# Ports: 8000 Traefik, 8001 its private way to ratelimitd, 8080 ratelimitd, 3000 your application.
# Set RATELIMITD_CHECK_TOKEN in Traefik's environment if ratelimitd has a check token.
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  web:
    address: 127.0.0.1:8000
    http:
      # Bounds what a client can put into a check; the default is 1 MB.
      maxHeaderBytes: 32768
  # forwardAuth cannot fail open, so it calls this entry point, which can. Keep it on loopback.
  ratelimit:
    address: 127.0.0.1:8001
    forwardedHeaders:
      trustedIPs: [127.0.0.1/32]
      notAppendXForwardedFor: true

# The ping handler's 200 stands in for ratelimitd while that is unreachable.
ping:
  manualRouting: true

providers:
  file:
    filename: traefik-routes.yml
