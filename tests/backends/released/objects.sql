CREATE TABLE s (id int PRIMARY KEY);
CREATE TABLE t (id int PRIMARY KEY);
CREATE TABLE appended (id int);
CREATE TABLE called (id int);
CREATE TABLE bad (id int);
GO
CREATE PROCEDURE p @id int AS
BEGIN
    IF EXISTS (SELECT 1 FROM bad WHERE id = @id) THROW 50000, 'no credit', 1;
    INSERT called VALUES (@id);
END
