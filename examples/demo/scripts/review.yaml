version: 1
turns:
  - bash: git diff main
  - result:
      action: request-changes
      pr_number: 2
      repo: acme/tally
      head_sha: HEAD_SHA
      body: The guard is right, but its message goes to the wrong stream.
      findings:
        - severity: high
          category: correctness
          file: tally.sh
          line: 2
          description: The usage line goes to standard output, where callers will read it as the mean.
          remediation: Send it to standard error, as the README promises.
