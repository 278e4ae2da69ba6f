CREATE TABLE dbo.constructors (
    constructorId  int           NOT NULL CONSTRAINT PK_constructors PRIMARY KEY,
    constructorRef nvarchar(50)  NOT NULL,
    name           nvarchar(100) NOT NULL,
    nationality    nvarchar(50)  NULL,
    url            nvarchar(255) NULL
);
