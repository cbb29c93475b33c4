base: _reader.yaml
agent: agents/issue-health.md
grant:
  comment: {max: 1}
  add_labels: {max: 1, allowed: [health/*]}
  remove_labels: {max: 2, allowed: [health/*]}
