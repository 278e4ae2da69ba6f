name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  sql-server:
    name: The whole suite, on the stack's SQL Server
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Start the stack
        run: make up
      - name: Run a DAG in it
        run: docker compose exec -T scheduler airflow dags test qualifying_ingest
      - name: Test and lint
        run: |
          password=$(sed -n 's/^MSSQL_SA_PASSWORD=//p' .env)
          echo "::add-mask::$password"
          ETLSQL_TEST_MSSQL="mssql://sa:$password@127.0.0.1:1433/master?trust_server_certificate=true" .ci/run
      - name: Show the stack's logs
        if: failure()
        run: docker compose logs --tail 200
