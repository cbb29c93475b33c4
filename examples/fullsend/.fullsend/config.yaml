version: "1"
roles: [triage, coder, review]
agents:
  - source: harness/reproduce.yaml
  - name: retro
    enabled: false
