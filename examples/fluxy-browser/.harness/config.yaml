setup: [npm install --no-package-lock --ignore-scripts]
