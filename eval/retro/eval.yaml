judges:
  - name: quality
    prompt: |
      Score this retrospective from 1 to 5 against retro_expectations. Judge substance, not wording.
      Each proposal stands alone, names a file or setting, and can be checked. Proposing nothing is right when
      the work went well. No person is blamed.
      {{ annotations }}
      {{ outputs }}
