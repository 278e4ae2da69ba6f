CREATE TABLE star.fact_grid (
    qualifyId  int  NOT NULL CONSTRAINT PK_fact_grid PRIMARY KEY,
    race_key   int  NULL CONSTRAINT FK_fact_grid_race REFERENCES star.dim_race (race_key),
    driver_key int  NULL CONSTRAINT FK_fact_grid_driver REFERENCES star.dim_driver (driver_key),
    position   int  NULL
);
