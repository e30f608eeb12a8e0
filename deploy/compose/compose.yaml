# One gateway in front of one agent, which has no published port. See docs/operations.md.
name: a2a-gate

services:
  gateway:
    image: a2a-gate:0.2.0
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    # Your own group, so that the gateway can read a key that others cannot.
    group_add: ["${KEY_GROUP:?set KEY_GROUP to the group of config/certs/server.key}"]
    ports:
      - "8443:8443"
      - "127.0.0.1:9901:9901"
    volumes:
      # A folder and not a file, so that an editor's rename is seen and reloaded.
      - ./config:/etc/a2a-gate:ro
      - state:/var/lib/a2a-gate
    environment:
      GATE_ADMIN_TOKEN: "${GATE_ADMIN_TOKEN:?set GATE_ADMIN_TOKEN to a random token for the console}"
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 1g
    ulimits: { nofile: 131072 }
    stop_grace_period: 35s
    restart: unless-stopped

  agent:
    image: "${AGENT_IMAGE:?set AGENT_IMAGE to an A2A agent that listens on port 9000}"
    restart: unless-stopped

volumes:
  state:
