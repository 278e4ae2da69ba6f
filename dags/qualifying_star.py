"""Keep a star schema of the Formula 1 files that `qualifying_ingest` has loaded.

A driver gets a new version with each change of team, and each grid place points at the version of its race day.
"""

from airflow.sdk import DAG, Param

from airflow_provider_etlsql import History, Lookup, SqlToMssqlUpsertOperator

WITHOUT_A_DRIVER = "SELECT * FROM star.fact_grid WHERE race_key IS NOT NULL AND driver_key IS NULL"

with DAG(
    "qualifying_star",
    description="Keep a dimension with history, and a fact that looks up its keys",
    doc_md=__doc__,
    tags=["etlsql", "load", "warehouse"],
    params={"min_rows": Param(1, type="integer", minimum=0, title="Fail with fewer grid places than")},
):
    races = SqlToMssqlUpsertOperator(
        task_id="races",
        sql="SELECT raceId, name, date AS race_date FROM dbo.races",
        table="star.dim_race",
        key_columns=["raceId"],
    )
    drivers = SqlToMssqlUpsertOperator(
        task_id="drivers",
        sql="SELECT driverId, driver, constructor, race_date FROM dbo.fact_qualifying WHERE race_date IS NOT NULL",
        table="star.dim_driver",
        key_columns=["driverId"],
        mode="history",
        history=History(
            valid_from="valid_from",
            valid_to="valid_to",
            current="is_current",
            changed_at="race_date",
            overwrite=["driver"],  # A corrected name is no new version.
        ),
    )
    [races, drivers] >> SqlToMssqlUpsertOperator(
        task_id="grid",
        sql="SELECT qualifyId, raceId, race_date, driverId, position FROM dbo.fact_qualifying",
        table="star.fact_grid",
        lookups=[  # A race stays unknown until races.csv has it.
            Lookup(column="race_key", table="star.dim_race", match="raceId", if_missing="null"),
            Lookup(
                column="driver_key",
                table="star.dim_driver",
                match="driverId",
                as_of="race_date",
                valid_from="valid_from",
                valid_to="valid_to",
                if_missing="null",
            ),
        ],
        min_rows="{{ params.min_rows }}",
        checks={"a known race has its driver": WITHOUT_A_DRIVER},
    )
