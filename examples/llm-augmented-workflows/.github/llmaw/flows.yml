defaults:
  execution: continuous

labels:
  - {name: "llmaw:assess", description: Is this worth doing?, color: 123456}
  - {name: "llmaw:plan", description: Wants a plan, color: 1D76DB}

flows:
  feature:
    description: From a request to a plan
    rules:
      - id: assess
        when: {event: issues, action: labeled, label: "llmaw:assess"}
        run:
          - labels: {remove: "llmaw:assess"}
          - skill: assess
          - on_outcome:
              worthwhile: {labels: {add: "llmaw:plan"}}
              declined: {close: true, post_reason: true}
              _: {labels: {add: "llmaw:needs-human"}}
      - id: plan
        when: {event: issues, action: labeled, label: "llmaw:plan"}
        run:
          - shell: .github/llmaw/scripts/branch.sh
          - prompt: {path: .github/llmaw/prompts/plan.md, timeout_minutes: 10}
          - shell: [.github/llmaw/scripts/publish.sh, Plan for]
          - on_outcome:
              planned: {labels: {add: planned, remove: "llmaw:plan"}, post_reason: true}
