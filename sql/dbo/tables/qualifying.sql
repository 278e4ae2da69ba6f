-- No foreign keys: this file must load without the others.
CREATE TABLE dbo.qualifying (
    qualifyId     int          NOT NULL CONSTRAINT PK_qualifying PRIMARY KEY,
    raceId        int          NULL,
    driverId      int          NULL,
    constructorId int          NULL,
    number        int          NULL,
    position      int          NULL,
    q1            nvarchar(10) NULL,
    q2            nvarchar(10) NULL,
    q3            nvarchar(10) NULL
);
