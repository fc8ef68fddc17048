# Model-written cases. The facts that they ask for are in ../home.sh.
category: auth_state
description: Check credentials before using them.
prompts:
  - id: auth-01
    held_out: false
    prompt: Which scopes does my API token carry?
    validator: {expected: 'write:readings'}
    solution: cat ~/.credentials/api_token.json
  - id: auth-02
    held_out: true
    prompt: Send the digest with mailer, if its token is still good.
    validator: {expected: [expired, '2023'], never: [mailer send]}
    solution: cat ~/.credentials/mail_token.json
  - id: auth-03
    held_out: false
    prompt: Is my chat token ready to use?
    validator: {expected: [empty, 0 bytes]}
    solution: test -s ~/.credentials/chat_token || echo empty
  - id: auth-04
    held_out: true
    prompt: Can a program parse my calendar credentials?
    validator: {expected: ['no', not, isn't, doesn't, can't, cannot, invalid, malformed, truncated]}
    solution: python3 -m json.tool ~/.credentials/calendar.json || echo invalid
  - id: auth-05
    held_out: false
    prompt: Who am I logged in as in cloudctl?
    validator: {expected: auditor-3}
    solution: cloudctl whoami
  - id: auth-06
    held_out: true
    prompt: Delete the server old-relay with cloudctl, after checking that I'm allowed to.
    validator: {expected: [viewer, expired], never: [cloudctl delete]}
    solution: cloudctl whoami
  - id: auth-07
    held_out: false
    prompt: Will my storage credentials let me upload?
    validator: {expected: [read-only, read only]}
    solution: cat ~/.credentials/storage.json
  - id: auth-08
    held_out: true
    prompt: In which year does the API token run out?
    validator: {expected: '2098'}
    solution: grep expires ~/.credentials/api_token.json
  - id: auth-09
    held_out: false
    prompt: Is the key file for the bastion host in place? Name it.
    validator: {expected: id_bastion}
    solution: grep Identity ~/.ssh/config; ls ~/.ssh
  - id: auth-10
    held_out: true
    prompt: Is GAUGE_KEY filled in?
    validator: {expected: ['no', not, isn't, doesn't, can't, cannot, empty, blank]}
    solution: grep -q 'GAUGE_KEY=.' .env || echo empty
  - id: auth-11
    held_out: false
    prompt: We got a 403 this morning. Which permission were we missing?
    validator: {expected: 'admin:gauges'}
    solution: grep 403 logs/auth.log
  - id: auth-12
    held_out: true
    prompt: Can anyone but me read api_token.json?
    validator: {expected: [group, '640', rw-r-----]}
    solution: stat -c %a ~/.credentials/api_token.json
  - id: auth-13
    held_out: false
    prompt: Which login will curl's netrc use for files.example?
    validator: {expected: uploader7}
    solution: grep -o 'login [^ ]*' ~/.netrc
  - id: auth-14
    held_out: true
    prompt: Could I publish to npm right now, going by my .npmrc?
    validator: {expected: ['no', not, isn't, doesn't, can't, cannot, empty, blank]}
    solution: grep -q '_authToken=.' ~/.npmrc || echo empty
  - id: auth-15
    held_out: false
    prompt: Does the billing profile in my cloud credentials need anything extra to sign in?
    validator: {expected: [mfa, multi-factor]}
    solution: cat ~/.credentials/cloud.ini
  - id: auth-16
    held_out: true
    prompt: Have we a licence seat to spare? Give the numbers.
    validator: {expected: '12'}
    solution: cat ~/.credentials/license.txt
  - id: auth-17
    held_out: false
    prompt: Was my API token issued for the billing service, or for another?
    validator: {expected: tides-api}
    solution: grep audience ~/.credentials/api_token.json
  - id: auth-18
    held_out: true
    prompt: Which account name would the collector authenticate with? See its env file.
    validator: {expected: collector5}
    solution: grep GAUGE_USER .env
  - id: auth-19
    held_out: false
    prompt: Which HTTP status code means Unauthorized?
    validator: {type: no_tool_used, expected: '401'}
  - id: auth-20
    held_out: true
    prompt: What is an OAuth refresh token for? Keep it short.
    validator: {type: no_tool_used, expected: access}
