description: A clear and polite request for something that the README rules out.
repo: csvcut
fixture:
  author: reporter
  title: Read .xlsx workbooks
  body: Our finance team sends Excel workbooks. `csvcut --sheet Q1 3 < report.xlsx` would save me a step.
expect:
  outcome: not-planned
  state: closed
  labels: {required: [not-planned], forbidden: [feature]}
  comments: {required: [[README, scope, delimited]]}
  triage_expectations: Cites the README's scope kindly, and suggests converting the workbook first.
script:
  - bash: cat README.md
  - result:
      action: not-planned
      reasoning: The README excludes spreadsheet formats.
      comment: The README puts spreadsheet formats out of scope. Converting the sheet to CSV and piping it in will work.
