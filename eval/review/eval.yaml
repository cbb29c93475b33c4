judges:
  - name: quality
    prompt: |
      Score this review from 1 to 5 against review_expectations. Judge substance, not wording.
      Each finding names its trigger, its effect and a remedy, at a fitting severity. A false alarm counts
      against it as much as a miss.
      {{ annotations }}
      {{ outputs }}
