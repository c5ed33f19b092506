# Rules for an imaginary API with a sign-in page, paid plans and a language model.
#
#   ratelimitd rules validate config/rules.yml    check it, without a service
#   ratelimitd rules apply config/rules.yml       apply it once
#   ratelimitd --rules-file config/rules.yml      serve, and follow every edit
rules:
  # Exemptions and blocks count nothing. A block beats an exemption.
  - name: monitoring
    description: Our own probes are never limited
    action: allow
    match:
      ips: [192.0.2.0/24]
      paths: [/status]

  - name: known-scraper
    action: block
    match:
      ips: [198.51.100.23, "2001:db8:bad::/48"]

  # Of a group's applying rules only the highest priority counts. So a request is counted by
  # its plan if it has a user, and by its address if not.
  - name: anonymous
    limit: 30
    window: 1m
    subject: ip
    group: plan

  - name: free-plan
    limit: 100
    window: 1m
    subject: user
    group: plan
    priority: 10

  - name: pro-plan
    limit: 1000
    window: 1m
    subject: user
    algorithm: token_bucket
    burst: 2000
    match:
      attributes:
        plan: [pro, enterprise]
    group: plan
    priority: 20

  # Password guessing, from one address and against one account. These keep counting on each
  # instance if Redis fails.
  - name: login-per-address
    limit: 10
    window: 1m
    subject: ip
    algorithm: sliding_log
    match:
      methods: [POST]
      paths: [/login]
    on_failure: local
    ban_for: 15m

  - name: login-per-account
    limit: 20
    window: 1h
    subject: body:/email
    fold_case: true
    match:
      methods: [POST]
      paths: [/login]
    on_failure: local

  # A quota: callers send "cost": {"tokens": 500}. It costs money, so no Redis means no.
  - name: monthly-tokens
    limit: 5000000
    window: month
    subject: api_key
    unit: tokens
    match:
      paths: [/v1/completions]
    on_failure: deny

  # On trial: `ratelimitd rules denials project-exports` shows whom it would have denied.
  - name: project-exports
    mode: shadow
    limit: 5
    window: 1h
    subject: param:project
    match:
      paths: ["/projects/{project}/export"]
    except:
      users: [backup-job]
