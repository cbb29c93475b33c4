id: github-ro
display_name: GitHub, read-only
description: Lets gh and git read whatever the token can read on github.com. No stock agent uses it.
category: source_control
credentials:
  - name: token
    env_vars: [GH_TOKEN, GITHUB_TOKEN]
    auth_style: bearer
discovery:
  credentials: [token]
endpoints:
  - {host: api.github.com, port: 443, protocol: rest, access: read-only}
  # Most gh commands are GraphQL queries, which are POSTs.
  - {host: api.github.com, port: 443, protocol: graphql, path: /graphql, access: read-only}
  # git clone and git fetch.
  - host: github.com
    port: 443
    protocol: rest
    rules:
      - allow: {method: GET, path: /*/*/info/refs, query: {service: git-upload-pack}}
      - allow: {method: POST, path: /*/*/git-upload-pack}
