# Envoy's rate-limit filter asks ratelimitd over gRPC: envoy -c envoy-ratelimit.yaml
# Ports: 8000 Envoy, 8081 ratelimitd's grpc_listen, 3000 your application.
# Set RATELIMITD_CHECK_TOKEN in Envoy's environment if ratelimitd has a check token.
static_resources:
  listeners:
    - address:
        socket_address: { address: 127.0.0.1, port_value: 8000 }
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: web
                # The client is the peer, whatever its X-Forwarded-For says.
                use_remote_address: true
                route_config:
                  virtual_hosts:
                    - name: application
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: application }
                      # One descriptor describes the whole request; the rules pick what they need.
                      rate_limits:
                        - actions:
                            - remote_address: {}
                            - request_headers: { header_name: ":method", descriptor_key: method }
                            - request_headers: { header_name: ":path", descriptor_key: path }
                            - request_headers:
                                { header_name: x-api-key, descriptor_key: api_key, skip_if_absent: true }
                http_filters:
                  - name: envoy.filters.http.ratelimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: web
                      # The default of 20 ms is shorter than ratelimitd's wait for Redis.
                      timeout: 0.5s
                      failure_mode_deny: false
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: ratelimitd }
                          initial_metadata:
                            - { key: authorization, value: "Bearer %ENVIRONMENT(RATELIMITD_CHECK_TOKEN)%" }
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

  clusters:
    - name: application
      load_assignment:
        cluster_name: application
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 3000 }
    - name: ratelimitd
      connect_timeout: 0.5s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          # Below ratelimitd's idle_timeout, so that no check meets a closing connection.
          common_http_protocol_options: { idle_timeout: 90s }
          explicit_http_config: { http2_protocol_options: {} }
      load_assignment:
        cluster_name: ratelimitd
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8081 }
