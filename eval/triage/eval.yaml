judges:
  - name: quality
    prompt: |
      Score this triage from 1 to 5 against triage_expectations. Judge substance, not wording.
      The verdict follows from the code and the tracker. The comment leads with the conclusion, is kind and
      brief, and claims nothing that was not checked.
      {{ annotations }}
      {{ outputs }}
