CREATE TABLE dbo.circuits (
    circuitId  int           NOT NULL CONSTRAINT PK_circuits PRIMARY KEY,
    circuitRef nvarchar(50)  NOT NULL,
    name       nvarchar(100) NOT NULL,
    location   nvarchar(50)  NULL,
    country    nvarchar(50)  NULL,
    lat        decimal(9,6)  NULL,
    lng        decimal(9,6)  NULL,
    alt        int           NULL,
    url        nvarchar(255) NULL
);
