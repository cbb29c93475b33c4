# Gives the code agent language servers. Each starts only when a file of its language is opened.
runtime: claude
plugins: [plugins/language-servers]
