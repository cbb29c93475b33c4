version: 1
turns:
  - bash: |
      sed -i '2i [ $# -gt 0 ] || { echo "usage: tally.sh NUMBER..."; exit 2; }' tally.sh
      echo 'sh tally.sh 2>&1 | grep -q usage' >> test.sh
      sh test.sh && git commit -qam 'fix: explain an empty list of numbers'
  - result:
      target_branch: main
      pr_body: With no arguments, tally now prints its usage instead of dividing by zero.
