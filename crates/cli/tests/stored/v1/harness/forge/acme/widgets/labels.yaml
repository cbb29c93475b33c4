labels:
  question:
    color: D876E3
    description: A request for information
  ready-for-review:
    color: 0E8A16
    description: Starts the review agent
