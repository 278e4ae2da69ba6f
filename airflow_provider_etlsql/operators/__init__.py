"""Airflow's side: arguments, templating and assets. Parsing a DAG loads none of the core's libraries."""
