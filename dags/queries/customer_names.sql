SELECT CustomerID, Title, FirstName, MiddleName, LastName, Suffix
FROM SalesLT.Customer;
