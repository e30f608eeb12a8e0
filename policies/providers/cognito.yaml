# Amazon Cognito. Its access tokens have no `aud`, and name their app client in `client_id`.
version: 1
listen:
  address: 0.0.0.0:8443
  public_url: https://agents.example.com
  tls: { cert: server.pem, key: server.key }

issuers:
  cognito:
    issuer: https://cognito-idp.eu-west-1.amazonaws.com/eu-west-1_EXAMPLE   # your region and user pool id
    audience: 1example23456789                                              # the ids of the app clients that may call
    audience_claim: client_id

callers:
  finance:
    jwt: { issuer: cognito, claims: { "cognito:groups": finance } }

agents:
  invoices: { url: "http://invoices.internal:9000" }

rules:
  - { name: finance-verifies, callers: [finance], agents: [invoices], allow: [all] }

tests:
  - name: an access token of a user in the group
    claims: { token_use: access, "cognito:groups": [finance] }
    agent: invoices
    operation: all
    expect: allow
  - name: the same user's ID token
    claims: { token_use: id, "cognito:groups": [finance] }
    agent: invoices
    operation: all
    expect: deny
  - name: a token for another app client
    claims: { token_use: access, client_id: another, "cognito:groups": [finance] }
    agent: invoices
    operation: all
    expect: deny
