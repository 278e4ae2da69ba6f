CREATE PROCEDURE dbo.sp_updateCustBalanceWithDates
    @custAccount nvarchar(6)
AS
BEGIN
    SET NOCOUNT ON;

    UPDATE dbo.CustBalance
    SET Updated = 1, ModifiedDateTime = GETDATE()
    WHERE CustomerCode = @custAccount;
END;
