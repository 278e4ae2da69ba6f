# A development stack. `make up` writes the secrets to .env and starts it. See docs/stack.md.
name: etlsql

x-airflow: &airflow
  build:
    context: .
    dockerfile: stack/Dockerfile
  environment: &airflow-environment
    AIRFLOW__CORE__EXECUTOR: ${EXECUTOR:-LocalExecutor}
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make up}
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS: admin:admin
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE: /opt/airflow/state/passwords.json
    AIRFLOW__API__SECRET_KEY: ${API_SECRET:?run make up}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make up}
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make up}@postgres/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make up}@redis:6379/0
    AIRFLOW_VAR_DROP_FOLDER: /opt/airflow/state/files/drop
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - ./sql:/opt/airflow/sql:ro
    - logs:/opt/airflow/logs
    - state:/opt/airflow/state
  restart: unless-stopped
  depends_on: &after-prepare
    prepare:
      condition: service_completed_successfully

x-patient: &patient
  interval: 10s
  timeout: 30s
  retries: 12
  start_period: 60s

services:
  sqlserver:
    image: mcr.microsoft.com/mssql/server:2022-CU16-ubuntu-22.04
    platform: linux/amd64
    environment:
      ACCEPT_EULA: "Y"
      MSSQL_PID: Developer
      MSSQL_SA_PASSWORD: ${MSSQL_SA_PASSWORD:?run make up}
    ports:
      - 127.0.0.1:1433:1433
    volumes:
      - sqlserver:/var/opt/mssql
    healthcheck:
      <<: *patient
      # The server takes sign-ins before its databases have recovered. One has no collation until it can be used.
      test: >-
        SQLCMDPASSWORD="$$MSSQL_SA_PASSWORD" /opt/mssql-tools18/bin/sqlcmd -C -b -S localhost -U sa -Q
        "IF EXISTS (SELECT 1 FROM sys.databases WHERE state IN (0, 2) AND DATABASEPROPERTYEX(name, 'Collation') IS NULL)
        THROW 50000, 'A database is recovering.', 1"
    restart: unless-stopped

  postgres:
    image: postgres:16.4
    environment:
      POSTGRES_USER: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *patient
      test: pg_isready --host 127.0.0.1 --username airflow
    restart: unless-stopped

  prepare:
    <<: *airflow
    command: [python, /opt/airflow/stack/prepare.py]
    environment:
      <<: *airflow-environment
      STACK_SERVER: mssql://sa:${MSSQL_SA_PASSWORD:?run make up}@sqlserver:1433/master?trust_server_certificate=true
      STACK_FILES_URL: http://files:8000
      STACK_FILES: /opt/airflow/state/files
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make up}
    restart: "no"
    depends_on:
      sqlserver:
        condition: service_healthy
      postgres:
        condition: service_healthy

  files:
    <<: *airflow
    entrypoint: [python, -m, http.server, "8000", --directory, /opt/airflow/state/files]
    environment: {}
    healthcheck:
      <<: *patient
      test: curl --fail --silent --head http://localhost:8000/qualifying.csv

  api-server:
    <<: *airflow
    command: api-server
    ports:
      - 127.0.0.1:8080:8080
    healthcheck:
      <<: *patient
      test: curl --fail --silent http://localhost:8080/api/v2/monitor/health

  scheduler:
    <<: *airflow
    command: scheduler
    healthcheck:
      <<: *patient
      test: airflow jobs check --job-type SchedulerJob --local

  dag-processor:
    <<: *airflow
    command: dag-processor
    healthcheck:
      <<: *patient
      test: airflow jobs check --job-type DagProcessorJob --local

  redis:
    image: redis:7.2.5
    profiles: [celery]
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run make up}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make up}
    healthcheck:
      <<: *patient
      test: redis-cli ping | grep PONG
    restart: unless-stopped

  worker:
    <<: *airflow
    profiles: [celery]
    command: celery worker
    deploy:
      replicas: 2
    healthcheck:
      <<: *patient
      test: celery --app airflow.providers.celery.executors.celery_executor.app inspect ping --destination "celery@$$HOSTNAME"
    depends_on:
      <<: *after-prepare
      redis:
        condition: service_healthy

volumes:
  sqlserver:
  postgres:
  logs:
  state:
