# For go-ethereum's repository, as .github/workflows/dissent.yml. Set the variables DISSENT_REPOSITORY
# (owner/name) and DISSENT_COMMIT. In a public repository, anyone can read a finding: see ci.md.
name: dissent

on:
  pull_request:
  push:
    branches: [master]

permissions:
  contents: read

jobs:
  fuzz:
    # A fork's pull request gets no baseline, and would publish the findings that are in it.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          path: checkout
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache-dependency-path: checkout/go.sum

      - id: program
        uses: actions/cache/restore@v4
        with:
          path: dist
          key: dissent-${{ runner.arch }}-${{ vars.DISSENT_COMMIT }}
      - if: steps.program.outputs.cache-hit != 'true'
        uses: actions/checkout@v5
        with:
          repository: ${{ vars.DISSENT_REPOSITORY }}
          ref: ${{ vars.DISSENT_COMMIT }}
          path: dissent
      - if: steps.program.outputs.cache-hit != 'true'
        run: dissent/scripts/package dist
      - if: steps.program.outputs.cache-hit != 'true'
        uses: actions/cache/save@v4
        with:
          path: dist
          key: ${{ steps.program.outputs.cache-primary-key }}
      - name: Unpack dissent
        run: |
          mkdir tool
          tar -xzf dist/dissent-*.tar.gz -C tool --strip-components 1
          echo "$PWD/tool" >>"$GITHUB_PATH"

      # A cache cannot be changed, so each run saves its own, and starts from the newest.
      - uses: actions/cache@v4
        with:
          path: |
            dissent-out/corpus
            dissent-out/models
          key: dissent-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: dissent-corpus-

      - name: Fuzz
        env:
          BASELINE: ${{ secrets.DISSENT_BASELINE }}
        run: |
          echo "${BASELINE:-version = 1}" >baseline.toml
          dissent fuzz --clients revm,geth@./checkout --time 3m --fail-fast --baseline baseline.toml --junit dissent.xml --markdown "$GITHUB_STEP_SUMMARY"

      - if: failure()
        run: dissent report dissent-out
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: dissent
          path: |
            dissent.xml
            dissent-out/findings
            dissent-out/report.html
