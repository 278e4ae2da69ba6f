-- The binary collation makes a change of letter case count as a change.
CREATE PROCEDURE SalesLT.uspApplyFullNames
    @updated int = NULL OUTPUT
AS
BEGIN
    SET NOCOUNT ON;

    UPDATE c
    SET FullName = n.FullName
    FROM SalesLT.Customer AS c
    JOIN SalesLT.CustomerFullName AS n ON n.CustomerID = c.CustomerID
    WHERE c.FullName IS NULL
       OR c.FullName <> n.FullName COLLATE Latin1_General_BIN2
       OR DATALENGTH(c.FullName) <> DATALENGTH(n.FullName);

    SET @updated = @@ROWCOUNT;
    PRINT CONCAT(@updated, ' full names changed.');
END;
