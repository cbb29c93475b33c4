name: Write, review, test, propose
version: 1
defaults:
  max_retries: 2
steps:
  - id: ask
    block: prompt-input
  - id: write
    block: claude-implement
    depends_on: [ask]
    params:
      system_prompt: Keep the change small.
      files_context: ["*.txt"]
  - id: review
    block: claude-review
    depends_on: [write]
    params: {reviewers: 2, focus: [security, code-quality]}
  - id: test
    block: run-commands
    depends_on: [write]
    timeout: 60000
    params:
      commands: ["! git grep -n draft -- '*.txt'"]
  - id: propose
    block: git-pr
    depends_on: [review, test]
    params: {draft: true}
