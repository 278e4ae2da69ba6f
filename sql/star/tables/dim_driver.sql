-- A driver has a row for each spell with a team.
CREATE TABLE star.dim_driver (
    driver_key  int IDENTITY  NOT NULL CONSTRAINT PK_dim_driver PRIMARY KEY,
    driverId    int           NOT NULL,
    driver      nvarchar(101) NULL,
    constructor nvarchar(100) NULL,
    valid_from  date          NOT NULL,
    valid_to    date          NULL,
    is_current  bit           NOT NULL,
    CONSTRAINT UQ_dim_driver UNIQUE (driverId, valid_from)
);
