judges:
  - name: quality
    prompt: |
      Score this scoring from 1 to 5 against prioritize_expectations. Judge substance, not wording.
      Each reason cites something that was seen in the code or the tracker, and not the reporter's tone.
      {{ annotations }}
      {{ outputs }}
