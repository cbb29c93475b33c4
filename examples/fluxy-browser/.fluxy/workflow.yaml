name: Change a page, test it in a browser, and show it
steps:
  - id: write
    block: claude-implement
  - id: browse
    block: playwright-test
    depends_on: [write]
    params:
      start_server: node server.js
      test_files: [page.spec.js]
      screenshots: true
  - id: look
    block: screenshot
    depends_on: [browse]
    params:
      urls: ["http://127.0.0.1:38471/"]
      viewport: {width: 640, height: 480}
  - id: propose
    block: git-pr
    depends_on: [look]
    params: {include_review_summary: false}
