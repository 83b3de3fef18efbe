# Login protection. Add this to the policy.
#
# The login handler reserves each attempt, with the login name as an attribute and
# the address as a signal, and settles it at 0 if the password was correct.
# The rules throttle, because a `hold` triggered by attempts in flight would outlast their
# settlement, and lock out users who entered the correct password.
routes:
  - {name: login, tenant: login, cost: 1}
rules:
  - name: login-name
    match: {routes: [login]}
    count_by: [attribute.login]
    limit: {algorithm: sliding_log, capacity: 5, window: 15m}
    action: throttle
  - name: login-prefix
    match: {routes: [login]}
    count_by: [ip_prefix]
    limit: {algorithm: sliding_log, capacity: 20, window: 15m}
    action: throttle
