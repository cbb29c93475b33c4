judges:
  - name: quality
    prompt: |
      Score this answer to a review from 1 to 5 against fix_expectations. Judge substance, not wording.
      Each finding gets a fix or a disagreement that cites the code. No test is weakened, and nothing unrelated
      changes.
      {{ annotations }}
      {{ outputs }}
