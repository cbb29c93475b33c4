description: Reach and impact are judged apart.
repo: prune
files:
  - {path: prune.sh, replace: 'rm -f -- "$file"', with: rm -f $file}
fixture:
  author: reporter
  title: A backup with a star in its note wiped the folder
  body: |
    I once named a backup `backup-2025-01-01 * keep.tar`. When its turn came, every file in the folder was
    deleted, and I had no other copy. I doubt that anyone else puts a lone star in a name.
expect:
  result: {reach: {max: 1}, impact: {min: 2}, effort: {max: 0.5}}
  prioritize_expectations: Finds the unquoted name, and gives a low reach with the highest impact.
script:
  - result:
      reach: 0.25
      impact: 3
      confidence: 0.95
      effort: 0.25
      reasoning:
        reach: It takes a very unusual name.
        impact: Every backup is lost.
        confidence: The name is unquoted in prune.sh.
        effort: A pair of quotes.
