#!/usr/bin/env bash
# Atlassian's JSON schema for its document format, without the editor that the package depends on.
npm pack --silent @atlaskit/adf-schema@57.7.22 >/dev/null
tar -xzf atlaskit-adf-schema-*.tgz --strip-components=3 package/json-schema/v1/full.json
rm atlaskit-adf-schema-*.tgz

# No registry has Atlassian's description of Data Center. This third party's client was generated from it.
npm pack --silent @atlassian-dc-mcp/jira@0.34.0 >/dev/null
tar -xzf atlassian-dc-mcp-jira-*.tgz --strip-components=2 package/src/jira-client
rm atlassian-dc-mcp-jira-*.tgz
