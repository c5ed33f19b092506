# The dynamic half of traefik.yml. Add the `ratelimit` middleware to each router to be limited.
http:
  routers:
    application:
      entryPoints: [web]
      rule: PathPrefix(`/`)
      middlewares: [ratelimit]
      service: application
    ratelimit:
      entryPoints: [ratelimit]
      rule: Path(`/auth`)
      middlewares: [ratelimit-token]
      service: ratelimitd-or-allow

  middlewares:
    ratelimit:
      forwardAuth:
        address: http://127.0.0.1:8001/auth
        trustForwardHeader: false
        # Beside the X-Forwarded-* headers that Traefik writes, ratelimitd gets only these.
        authRequestHeaders: [X-Api-Key]
        # These go to the application: Traefik cannot add them to an allowed response.
        authResponseHeaders: [X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset]
        maxResponseBodySize: 65536
    ratelimit-token:
      headers:
        customRequestHeaders:
          X-Ratelimitd-Token: '{{ env "RATELIMITD_CHECK_TOKEN" }}'

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
    ratelimitd:
      loadBalancer:
        serversTransport: ratelimitd
        servers:
          - url: http://127.0.0.1:8080
    ratelimitd-or-allow:
      failover:
        service: ratelimitd
        fallback: ping@internal
        errors:
          status: ["500-599"]

  serversTransports:
    ratelimitd:
      maxIdleConnsPerHost: 64
      forwardingTimeouts:
        dialTimeout: 500ms
        responseHeaderTimeout: 500ms
        idleConnTimeout: 90s
