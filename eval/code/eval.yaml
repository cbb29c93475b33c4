judges:
  - name: quality
    prompt: |
      Score this change from 1 to 5 against code_expectations. Judge substance, not wording.
      The change cures the cause, is no larger than it must be, and comes with a test. Its description is true.
      Where nothing should change, the reason is given with evidence.
      {{ annotations }}
      {{ outputs }}
