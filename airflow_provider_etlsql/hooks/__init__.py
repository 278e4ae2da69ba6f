"""Airflow's connections."""
