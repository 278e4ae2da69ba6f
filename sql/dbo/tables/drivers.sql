CREATE TABLE dbo.drivers (
    driverId    int           NOT NULL CONSTRAINT PK_drivers PRIMARY KEY,
    driverRef   nvarchar(50)  NOT NULL,
    number      int           NULL,
    code        nvarchar(3)   NULL,
    forename    nvarchar(50)  NOT NULL,
    surname     nvarchar(50)  NOT NULL,
    dob         date          NULL,
    nationality nvarchar(50)  NULL,
    url         nvarchar(255) NULL
);
