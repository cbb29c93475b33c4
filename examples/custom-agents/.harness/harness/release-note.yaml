base: _reader.yaml
agent: agents/release-note.md
grant:
  comment: {max: 1}
  add_labels: {max: 1, allowed: [breaking-change]}
