base: _reader.yaml
agent: agents/split-issue.md
grant:
  create_issue: {max: 5, allowed: []}
  link_issues: {max: 5, allowed: [parent_of]}
  comment: {max: 1}
