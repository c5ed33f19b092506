# Envoy asks ratelimitd's /auth about each request: envoy -c envoy-ext-authz.yaml
# Ports: 8000 Envoy, 8080 ratelimitd, 3000 your application.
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
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: true
                      # Of the client's headers, ratelimitd gets these, Host and Authorization.
                      allowed_headers:
                        patterns: [{ exact: x-api-key }]
                      http_service:
                        server_uri: { uri: "http://ratelimitd", cluster: ratelimitd, timeout: 0.5s }
                        path_override: /auth
                        authorization_request:
                          headers_to_add:
                            - { key: x-forwarded-for, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%" }
                            - { key: x-forwarded-method, value: "%REQ(:METHOD)%" }
                            - { key: x-forwarded-uri, value: "%REQ(:PATH)%" }
                            - { key: x-ratelimitd-token, value: "%ENVIRONMENT(RATELIMITD_CHECK_TOKEN)%" }
                        authorization_response:
                          allowed_client_headers_on_success:
                            patterns: [{ prefix: x-ratelimit- }]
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
          explicit_http_config: { http_protocol_options: {} }
      load_assignment:
        cluster_name: ratelimitd
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }
