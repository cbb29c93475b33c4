# Written by `harness init`. Routing 7ad3f936.
name: reusable
on:
  workflow_call:
    secrets:
      ANTHROPIC_API_KEY: {required: false}
      OPENAI_API_KEY: {required: false}
      HARNESS_APP_PRIVATE_KEY: {required: false}
      HARNESS_SIGNING_KEY: {required: false}
permissions: {}
jobs:
  route:
    # Saves a runner's start. A fork's events and Dependabot's carry no secrets: a command starts that review.
    if: >-
      (!github.event.comment || (github.event.comment.user.type != 'Bot' && (true)))
      && github.event.sender.login != 'dependabot[bot]'
      && (!github.event.pull_request || github.event_name == 'pull_request_target'
      || github.event.pull_request.head.repo.full_name == github.repository)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions: {contents: read, issues: read, pull-requests: read}
    outputs:
      matches: ${{ steps.route.outputs.matches }}
    steps:
      - id: route
        uses: NOT_YET_PUBLISHED/harness@v0.1.0
        with:
          stage: route
        env:
          HARNESS_APP_ID: ${{ vars.HARNESS_APP_ID }}
          HARNESS_APP_PRIVATE_KEY: ${{ secrets.HARNESS_APP_PRIVATE_KEY }}

  run:
    name: ${{ matrix.match.title }}
    needs: route
    if: ${{ !cancelled() && needs.route.result == 'success' && needs.route.outputs.matches != '[]' }}
    strategy:
      fail-fast: false
      matrix:
        match: ${{ fromJSON(needs.route.outputs.matches) }}
    concurrency:
      group: ${{ matrix.match.group }}
      cancel-in-progress: ${{ matrix.match.supersedes }}
    runs-on: ubuntu-latest
    timeout-minutes: 300
    permissions: {contents: write, issues: write, pull-requests: write, checks: read, statuses: read, actions: read}
    steps:
      - uses: NOT_YET_PUBLISHED/harness@v0.1.0
        with:
          match: ${{ toJSON(matrix.match) }}
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
          HARNESS_APP_ID: ${{ vars.HARNESS_APP_ID }}
          HARNESS_APP_PRIVATE_KEY: ${{ secrets.HARNESS_APP_PRIVATE_KEY }}
          HARNESS_SIGNING_KEY: ${{ secrets.HARNESS_SIGNING_KEY }}
