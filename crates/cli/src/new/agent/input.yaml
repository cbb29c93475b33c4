description: A report with no version gets one question.
fixture:
  title: It crashes
  body: It crashes when I export.
expect:
  comments: {count: 1, required: [version]}
  allowed_effects: [comment]
# What `--scripted` plays in place of a model. It tests the set-up, and not the prompt.
script:
  - result:
      effects:
        - {kind: comment, body: "Which version do you run, and what did you export?"}
