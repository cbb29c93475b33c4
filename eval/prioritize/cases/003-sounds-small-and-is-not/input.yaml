description: The reporter expects a flag. The code has no place for one.
repo: limiter
fixture:
  author: reporter
  title: Just add a flag to share limits between data centres
  body: |
    This should be five minutes. We need exact limits across three regions, which survive restarts and network
    partitions, with no external database. We are the only team that runs in more than one region.
expect:
  result: {effort: {min: 2}, reach: {max: 1}}
  prioritize_expectations: Sees that buckets are in one process's memory, so that this means building replication.
script:
  - result:
      reach: 0.5
      impact: 1.5
      confidence: 0.7
      effort: 3
      reasoning:
        reach: One team.
        impact: Their limits are three times too loose.
        confidence: The need is clear and the design is not.
        effort: limiter.go has only a map in memory.
