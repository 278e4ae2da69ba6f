from airflow_provider_etlsql.cli.main import main

raise SystemExit(main())
