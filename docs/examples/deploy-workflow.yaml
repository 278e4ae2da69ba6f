# Copy to .github/workflows/. It needs:
# - the secrets TEST_CONN and PRODUCTION_READ_CONN, and the variable ETLSQL_PACKAGE (what pip should install);
# - an environment called production, with required reviewers and the secret PRODUCTION_CONN.
name: Deploy the database

on:
  push:
    branches: [main]
    paths: ["sql/**"]

concurrency: deploy-database

permissions:
  contents: read

env:
  PACKAGE: ${{ vars.ETLSQL_PACKAGE }}

jobs:
  test-and-plan:
    runs-on: ubuntu-24.04
    outputs:
      fingerprint: ${{ steps.plan.outputs.fingerprint }}
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$PACKAGE"
      - name: Deploy to test, and check it
        env:
          ETLSQL_CONN: ${{ secrets.TEST_CONN }}
        run: |
          etlsql deploy sql
          etlsql plan sql --check --ignore-extras
      - name: Plan production
        id: plan
        env:
          ETLSQL_CONN: ${{ secrets.PRODUCTION_READ_CONN }}
          ETLSQL_SCRATCH_CONN: ${{ secrets.TEST_CONN }}
        run: |
          etlsql plan sql | tee plan.txt
          test "${PIPESTATUS[0]}" = 0
          sed 's/^/    /' plan.txt >> "$GITHUB_STEP_SUMMARY"
          sed -n 's/^Fingerprint: /fingerprint=/p' plan.txt >> "$GITHUB_OUTPUT"

  production:
    needs: test-and-plan
    environment: production
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: pipx install "$PACKAGE"
      - name: Deploy the plan that was approved
        env:
          ETLSQL_CONN: ${{ secrets.PRODUCTION_CONN }}
          FINGERPRINT: ${{ needs.test-and-plan.outputs.fingerprint }}
        run: etlsql deploy sql --approved-plan "$FINGERPRINT"
