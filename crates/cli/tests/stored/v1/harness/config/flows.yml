flows:
  ship:
    run:
      - {id: write, agent: code}
      - {id: test, commands: grep -q draft export.txt}
      - {id: pr, open_pr: true}
      - {id: tell, comment: Shipped.}
  gated:
    run:
      - {id: write, agent: code}
      - {id: gate, commands: test -e ready, host: true}
      - {id: pr, open_pr: true}
