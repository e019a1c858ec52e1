# For go-ethereum's repository, as .github/workflows/dissent.yml. Set the variables DISSENT_REPOSITORY
# (owner/name) and DISSENT_COMMIT, the secret DISSENT_BASELINE, and the secret DISSENT_TOKEN if that
# repository is private. In a public repository, anyone can read a finding: see ci.md.
name: dissent

on:
  pull_request:
  push:
    branches: [master]

permissions:
  contents: read

jobs:
  fuzz:
    # A pull request from another repository gets no secrets.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      # Without its baseline, a run would publish the findings that are accepted in it.
      - name: Write the baseline
        env:
          BASELINE: ${{ secrets.DISSENT_BASELINE }}
        run: |
          if [ -z "${BASELINE//[[:space:]]/}" ]; then
            echo "::error::The secret DISSENT_BASELINE is empty. Set it, for Dependabot too; 'version = 1' accepts nothing."
            exit 1
          fi
          printf '%s\n' "$BASELINE" >baseline.toml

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
          token: ${{ secrets.DISSENT_TOKEN || github.token }}
          persist-credentials: false
          path: dissent
      - if: steps.program.outputs.cache-hit != 'true'
        run: |
          rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' dissent/Cargo.toml)
          rustup toolchain install "$rust" --profile minimal
          RUSTUP_TOOLCHAIN=$rust dissent/scripts/package dist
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
      - id: corpus
        uses: actions/cache/restore@v4
        with:
          path: |
            dissent-out/corpus
            dissent-out/models
          key: dissent-corpus-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: dissent-corpus-

      - name: Fuzz
        id: fuzz
        run: |
          # An error in the baseline quotes it.
          trap '[ $? != 2 ] || rm -f dissent.xml "$GITHUB_STEP_SUMMARY"' EXIT
          dissent fuzz --clients revm,geth@./checkout --time 3m --fail-fast --baseline baseline.toml --junit dissent.xml --markdown "$GITHUB_STEP_SUMMARY"

      - if: ${{ !cancelled() && steps.fuzz.outcome != 'skipped' }}
        uses: actions/cache/save@v4
        with:
          path: |
            dissent-out/corpus
            dissent-out/models
          key: ${{ steps.corpus.outputs.cache-primary-key }}
      - if: ${{ failure() && steps.fuzz.outcome == 'failure' }}
        run: dissent report dissent-out
      - if: ${{ always() && steps.fuzz.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: dissent
          path: |
            dissent.xml
            dissent-out/findings
            dissent-out/report.html
