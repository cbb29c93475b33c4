files: [{path: export.sh, content: "case $1 in --out) echo \"$2\" ;; esac\n"}]
fixture:
  type: pull_request
  title: Tidy the options
  body: No change for users.
  files: [{path: export.sh, replace: --out, with: --output}]
expect:
  labels: {required: [breaking-change]}
  comments: {count: 1, required: [--output]}
script:
  - result:
      effects:
        - {kind: comment, sticky: true, body: "`--out` is now `--output`. Change scripts that pass it."}
        - {kind: add_labels, labels: [breaking-change]}
