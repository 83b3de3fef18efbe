# Envoy 1.36 or later in front of an API. It calls quorumgate for every request.
# Fill in the addresses, the CA's path and the token, and keep the file private.
static_resources:
  listeners:
    - name: api
      address:
        socket_address: {address: 127.0.0.1, port_value: 8080}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                use_remote_address: true
                # The SDKs wait 10 minutes for a completion, and the default is 5.
                stream_idle_timeout: 900s
                # Add no upgrade_configs: an upgraded connection could carry many calls for the cost of one request.
                # Envoy would keep the request id of a client that it considers internal.
                early_header_mutation_extensions:
                  - name: envoy.http.early_header_mutation.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove: x-request-id
                        - remove: x-forwarded-host
                        - remove: quorumgate-request-id
                # A rejected request never reaches the backend, which would add the CORS headers.
                local_reply_config:
                  mappers:
                    - filter:
                        status_code_filter:
                          comparison: {op: GE, value: {default_value: 400, runtime_key: quorumgate.cors_min_status}}
                      headers_to_add:
                        - header: {key: access-control-allow-origin, value: "*"}
                          append_action: ADD_IF_ABSENT
                        - header:
                            key: access-control-expose-headers
                            value: >-
                              Retry-After, Retry-After-Ms, X-Should-Retry, RateLimit, RateLimit-Policy,
                              X-Request-Id, Request-Id
                route_config:
                  # The SDKs show one of these two. The backend's own values are kept.
                  response_headers_to_add:
                    - {header: {key: x-request-id, value: "%REQ(X-REQUEST-ID)%"}, append_action: ADD_IF_ABSENT}
                    - {header: {key: request-id, value: "%REQ(X-REQUEST-ID)%"}, append_action: ADD_IF_ABSENT}
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - match: {prefix: /}
                          route: {cluster: backend, timeout: 0s}
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: false
                      status_on_error: {code: ServiceUnavailable}
                      with_request_body: {max_request_bytes: 33554432, allow_partial_message: false, pack_as_bytes: true}
                      # Otherwise repeated headers are joined with commas, and two keys look like one unknown key.
                      encode_raw_headers: true
                      # Add the header of any identity provider that has its own.
                      allowed_headers:
                        patterns:
                          - exact: x-request-id
                          - exact: authorization
                          - exact: x-api-key
                          - exact: api-key
                          - exact: x-goog-api-key
                          - exact: cookie
                          - exact: content-type
                          - exact: content-encoding
                          - exact: user-agent
                          - exact: origin
                          - exact: access-control-request-method
                          - exact: x-http-method-override
                          - exact: x-http-method
                          - exact: x-method-override
                          - exact: sec-websocket-key
                          - exact: sec-websocket-version
                      http_service:
                        server_uri: {uri: "https://quorumgate", cluster: quorumgate, timeout: 10s}
                        path_prefix: /v1/gate
                        # A retry has the same request id, so it is charged once.
                        retry_policy:
                          retry_on: gateway-error,connect-failure,reset
                          num_retries: 3
                          # Envoy also uses max_interval as the timeout of each attempt.
                          retry_back_off: {base_interval: 0.025s, max_interval: 4s}
                          host_selection_retry_max_attempts: 5
                          retry_host_predicate:
                            - name: envoy.retry_host_predicates.previous_hosts
                              typed_config:
                                "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                        authorization_request:
                          headers_to_add:
                            - {key: quorumgate-token, value: GATEWAY_TOKEN}
                            - {key: x-real-ip, value: "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"}
                        authorization_response:
                          allowed_upstream_headers:
                            patterns:
                              - exact: quorumgate-request-id
                          allowed_client_headers_on_success:
                            patterns:
                              - exact: quorumgate-request-id
                              - exact: ratelimit
                              - exact: ratelimit-policy
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                # The access log that `quorumgate evidence reconcile` reads.
                access_log:
                  - name: envoy.access_loggers.file
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.file.v3.FileAccessLog
                      path: /var/log/envoy/quorumgate.log
                      log_format:
                        json_format:
                          time: "%START_TIME%"
                          request_id: "%REQ(QUORUMGATE-REQUEST-ID)%"
                          denied_request_id: "%RESP(QUORUMGATE-REQUEST-ID)%"
                          gateway_request_id: "%REQ(X-REQUEST-ID)%"
                          upstream: "%UPSTREAM_HOST%"
                          status: "%RESPONSE_CODE%"
                          method: "%REQ(:METHOD)%"
                          host: "%REQ(:AUTHORITY)%"
                          path: "%REQ(:PATH)%"

  clusters:
    - name: backend
      type: STRICT_DNS
      # Above the default of 1,024, a request would be charged and then queued or failed.
      circuit_breakers:
        thresholds:
          - {max_connections: 16384, max_pending_requests: 16384, max_requests: 16384}
      load_assignment:
        cluster_name: backend
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8000}}}
    - name: quorumgate
      type: STRICT_DNS
      connect_timeout: 1s
      # A node accepts 16,384 connections, and every call in flight is retried if it dies.
      circuit_breakers:
        thresholds:
          - {max_connections: 16384, max_pending_requests: 16384, max_requests: 16384, max_retries: 16384}
      # A node closes an idle connection after 5 minutes, so Envoy must close it first.
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options: {idle_timeout: 60s}
          explicit_http_config: {http_protocol_options: {}}
      health_checks:
        - http_health_check: {path: /readyz}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 1s
          unhealthy_threshold: 1
          healthy_threshold: 1
      load_assignment:
        cluster_name: quorumgate
        endpoints:
          - lb_endpoints:
              - endpoint: {address: {socket_address: {address: 192.0.2.1, port_value: 7410}}}
              - endpoint: {address: {socket_address: {address: 192.0.2.2, port_value: 7410}}}
              - endpoint: {address: {socket_address: {address: 192.0.2.3, port_value: 7410}}}
      transport_socket:
        name: envoy.transport_sockets.tls
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
          common_tls_context:
            validation_context:
              # Every node's certificate names localhost, and only nodes have one from this CA.
              trusted_ca: {filename: /etc/quorumgate/ca.pem}
              match_typed_subject_alt_names:
                - {san_type: DNS, matcher: {exact: localhost}}
