CREATE TABLE SalesLT.Customer (
    CustomerID   int IDENTITY(1, 1) NOT NULL CONSTRAINT PK_Customer_CustomerID PRIMARY KEY,
    NameStyle    bit                NOT NULL CONSTRAINT DF_Customer_NameStyle DEFAULT (0),
    Title        nvarchar(8)        NULL,
    FirstName    nvarchar(50)       NOT NULL,
    MiddleName   nvarchar(50)       NULL,
    LastName     nvarchar(50)       NOT NULL,
    Suffix       nvarchar(10)       NULL,
    CompanyName  nvarchar(128)      NULL,
    SalesPerson  nvarchar(256)      NULL,
    EmailAddress nvarchar(50)       NULL,
    Phone        nvarchar(25)       NULL,
    rowguid      uniqueidentifier   NOT NULL CONSTRAINT DF_Customer_rowguid DEFAULT (NEWID()),
    ModifiedDate datetime           NOT NULL CONSTRAINT DF_Customer_ModifiedDate DEFAULT (GETDATE()),
    FullName     nvarchar(350)      NULL
);
