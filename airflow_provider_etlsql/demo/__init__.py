"""The demo: generated data, and the example DAGs run through Airflow."""
