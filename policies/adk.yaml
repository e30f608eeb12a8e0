# A Google ADK agent whose callers get its verdict and nothing else.
#
# ADK sends a model's thoughts, its tool calls, their results and the text of exceptions along with
# the answer. Listing `artifacts` withholds the history, progress and metadata that carry most of
# them, and `drop_parts` removes the rest.
version: 1

listen:
  address: 127.0.0.1:8080

issuers:
  corp:
    issuer: https://login.example.com
    audience: a2a-gate

callers:
  expenses: { jwt: { issuer: corp, subject: expense-agent } }

agents:
  invoices:
    url: http://127.0.0.1:8000 # to_a2a(agent, port=8000)
    # A paused task takes a person's answer, and nothing else.
    follow_up: { schema: schemas/adk-approval.json }
    artifacts:
      # ADK names no artifact, and sends the model's JSON as text.
      - { schema: schemas/adk-verdict.json, required: true }
    drop_parts:
      - { metadata: { adk_thought: true }, everywhere: true }
      - { metadata: { adk_type: function_response }, everywhere: true }
      # Not `everywhere`: a paused task asks for a person's approval with a function call.
      - { metadata: { adk_type: function_call } }

rules:
  - name: expenses-checks-invoices
    callers: [expenses]
    agents: [invoices]
    allow: [card, send, get, subscribe, cancel]

tests:
  - { caller: expenses, agent: invoices, operation: send, expect: allow }
  - { caller: expenses, agent: invoices, operation: push, expect: deny }
  - { agent: invoices, artifact: { text: '{"valid": true}' }, expect: allow }
  - { agent: invoices, artifact: { text: '{"valid": true, "iban": "DE00"}' }, expect: deny }
  - { agent: invoices, artifact: { text: The invoice looks fine. }, expect: deny }
