CREATE TABLE star.dim_race (
    race_key  int IDENTITY  NOT NULL CONSTRAINT PK_dim_race PRIMARY KEY,
    raceId    int           NOT NULL CONSTRAINT UQ_dim_race UNIQUE,
    name      nvarchar(100) NOT NULL,
    race_date date          NOT NULL
);
