fixture: {title: Export is broken, body: It does not work any more., labels: [health/ready]}
expect:
  labels: {required: [health/incomplete], forbidden: [health/ready]}
  comments: {count: 1, required: [version]}
script:
  - result:
      effects:
        - {kind: comment, sticky: true, body: "15/100. Which version do you run, and what do you see?"}
        - {kind: add_labels, labels: [health/incomplete]}
        - {kind: remove_labels, labels: [health/ready]}
