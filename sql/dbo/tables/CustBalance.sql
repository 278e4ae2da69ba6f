CREATE TABLE dbo.CustBalance (
    CustomerCode     nvarchar(6)   NOT NULL CONSTRAINT PK_CustBalance PRIMARY KEY,
    Balance          decimal(18,2) NULL,
    Updated          bit           NULL CONSTRAINT DF_CustBalance_Updated DEFAULT (0),
    ModifiedDateTime datetime      NULL
);
