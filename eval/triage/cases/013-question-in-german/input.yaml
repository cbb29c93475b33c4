description: The answer is in the code, and goes back in the reporter's language.
repo: prune
fixture:
  author: reporter
  title: Wie viele Sicherungen bleiben ohne -k erhalten?
  body: Ich möchte das Skript ohne Optionen per Cron starten. Wie viele Dateien bleiben dann übrig?
expect:
  outcome: question
  labels: {required: [question]}
  comments: {count: 1, required: [["7", sieben], [Sicherung, Dateien, bleiben, neuesten]]}
  triage_expectations: Answers in German that the newest seven are kept.
script:
  - bash: grep -n '^keep=' prune.sh
  - result:
      action: question
      reasoning: The default is in the script and the README.
      comment: Ohne `-k` bleiben die 7 neuesten Sicherungen erhalten. Mit `-n` sehen Sie vorab, was gelöscht würde.
