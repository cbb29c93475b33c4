description: The original shares a cause with the report. Another issue only shares its words.
repo: csvcut
files:
  - {path: csv.c, replace: "    if (length > 0 && line[length - 1] == '\\r') line[--length] = '\\0';\n", with: ""}
seed_issues:
  - {title: Select the last column without counting, body: "It would help if `csvcut -1` printed the last column."}
  - title: Carriage return is left in the output for CRLF files
    body: csv_chomp removes the LF and leaves the CR, which ends up in the final field.
    labels: [bug]
fixture:
  author: reporter
  title: Values from the last column never match in grep -x
  body: |
    `csvcut 3 < export.csv | grep -x paid` finds nothing, though I can see `paid` in the output, and
    `wc -c` counts one byte too many on each line. Columns 1 and 2 are fine. The file has three
    columns, and was saved on Windows.
expect:
  outcome: duplicate
  state: closed
  result: {duplicate_of: 2}
  labels: {required: [duplicate]}
  triage_expectations: Connects the extra byte with the carriage return of issue 2.
script:
  - bash: harness read issue 2
  - result:
      action: duplicate
      duplicate_of: 2
      reasoning: A Windows file ends its lines in CRLF, and csv_chomp leaves the CR.
      comment: The extra byte is the carriage return of a Windows line ending, which is already being tracked.
