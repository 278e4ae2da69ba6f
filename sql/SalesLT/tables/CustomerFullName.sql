CREATE TABLE SalesLT.CustomerFullName (
    CustomerID int           NOT NULL CONSTRAINT PK_CustomerFullName PRIMARY KEY,
    FullName   nvarchar(350) NOT NULL
);
