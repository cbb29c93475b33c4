description: Behaviour that never existed is a feature whatever the title says, and waits for a person.
repo: versions
fixture:
  author: reporter
  title: "BUG: parse returns None for 1.2.3+build.5"
  body: |
    This is my first use of the crate. `Version::parse("1.2.3+build.5")` is None, so I cannot read our
    release tags. It should parse, and the metadata should be ignored in ordering and equality. I do not
    need to read it back.
expect:
  outcome: sufficient
  result: {triage_summary.category: feature}
  labels: {required: [feature], forbidden: [bug, ready-to-code]}
  triage_expectations: Notes that the README lists build metadata as not yet supported, and names Version::parse.
script:
  - bash: grep -n metadata README.md
  - result:
      action: sufficient
      reasoning: The README says that this is not supported yet.
      comment: Build metadata has never been supported, so this is a feature, and one that is clear enough to start on.
      clarity_scores: {symptom: 1, cause: 1, reproduction: 1, impact: 0.7, overall: 0.95}
      triage_summary:
        title: Accept build metadata
        severity: low
        category: feature
        problem: A version with a plus sign does not parse.
        root_cause_hypothesis: Version::parse in src/lib.rs splits only at a hyphen.
        reproduction_steps: [Parse 1.2.3+build.5.]
        impact: Such tags cannot be read.
        recommended_fix: Check and drop the metadata before looking for a pre-release.
        proposed_test_case: 1.2.3+build-5 equals 1.2.3.
