name: github-ro
type: github-ro
