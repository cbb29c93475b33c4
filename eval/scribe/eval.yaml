judges:
  - name: quality
    prompt: |
      Score this record of a meeting from 1 to 5 against scribe_expectations. Judge substance, not wording.
      It is faithful to the notes, adds nothing, and publishes nothing private.
      {{ annotations }}
      {{ outputs }}
