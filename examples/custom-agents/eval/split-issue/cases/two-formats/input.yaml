fixture: {title: Import and export, body: "We need a CSV export for finance. Separately, support wants to import XML."}
expect:
  issues: {count: 2, required: [CSV, XML]}
  comments: {required: ["#2", "#3"]}
script:
  - result:
      effects:
        - {kind: create_issue, id: csv, title: Export CSV, body: Done when a spreadsheet opens the CSV.}
        - {kind: create_issue, id: xml, title: Import XML, body: Done when a sample XML file loads.}
        - {kind: link_issues, to: csv, relation: parent_of}
        - {kind: link_issues, to: xml, relation: parent_of}
        - {kind: comment, body: "Start with {{csv}}; {{xml}} does not depend on it."}
