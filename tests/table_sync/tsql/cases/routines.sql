-- case: an assigning SELECT keeps the variable without a row, and takes the last of many
DECLARE @none int = 1, @last int, @fresh int
SELECT @none = Seats FROM Trips WHERE Id = 0
SELECT @last = Id FROM Trips ORDER BY Id
SELECT @fresh = Seats FROM Trips WHERE Id = 10
SELECT @none, @last, @fresh
-- answer: [[[1, 30, 7]]]

-- case: a subquery without a row sets NULL, and a total always assigns
DECLARE @a int = 1, @b int = 1
SET @a = (SELECT Seats FROM Trips WHERE Id = 0)
SELECT @b = MAX(Seats) FROM Trips WHERE Id = 0
SELECT @a, @b
-- answer: [[[null, null]]]

-- case: a variable gathers rows
DECLARE @all varchar(12) = '', @sum int = 0
SELECT @all = @all + Code + ',', @sum += LEN(Code) FROM Ports ORDER BY Code
SELECT @all, @sum
-- by the docs: [[["aero,bergen,", 21]]]

-- case: variables and parameters cut text, and one without a length has 1
CREATE PROCEDURE Cut @short varchar(3), @one varchar, @padded char(4), @fare decimal(5, 1) AS
DECLARE @v varchar(2) = @short, @n int = 2.9
SELECT @short, @one, @padded + '|', @v, LEN(CAST(REPLICATE('x', 40) AS varchar)), @fare, @n
GO
EXEC Cut 'abcdef', 'xyz', 'p', 1.26
-- answer: [[["abc", "x", "p   |", "ab", 30, 1.3, 2]]]

-- case: a variable belongs to the whole routine, and a loop doesn't clear it
DECLARE @i int = 0
WHILE @i < 4
BEGIN
    DECLARE @kept int, @reset int = 0
    DECLARE @seen TABLE (n int)
    SET @i += 1
    IF @i = 2 CONTINUE
    SELECT @kept = ISNULL(@kept, 0) + 1, @reset += 1
    INSERT @seen VALUES (@i)
    IF @i = 3 BREAK
END
SELECT @kept, @reset, @i
-- by the docs: [[[2, 1, 3]]]

-- case: a parameter and a column of one name are different things
CREATE PROCEDURE Trip @Id int, @Port varchar(8) = 'oslo' AS SELECT Id, Port FROM Trips WHERE Id > @Id AND Port = @Port ORDER BY Id
GO
EXEC Trip @Id = 20
-- answer: [[[25, "Oslo"]]]

-- case: OUTPUT parameters, defaults and the return value
CREATE PROCEDURE Count_ @Port varchar(8) = NULL, @Trips int OUTPUT, @Twice bigint = 4 OUTPUT AS
SELECT @Trips = COUNT(*), @Twice *= 2 FROM Trips WHERE @Port IS NULL OR Port = @Port
IF @Trips = 0 RETURN 7
GO
DECLARE @n int, @t bigint = 3, @code int, @other int
EXEC @code = Count_ 'x', @n OUTPUT
EXEC @other = Count_ @Twice = @t OUTPUT, @Trips = @n OUTPUT
SELECT @n, @t, @code, @other
-- answer: [[[5, 6, 7, 0]]]

-- case: several result sets, also from a call and from branches
CREATE PROCEDURE Two @All bit AS
SELECT COUNT(*) AS n FROM Trips
IF @All = 1 SELECT Code FROM Ports ORDER BY Code ELSE SELECT 1 AS a, 2 AS b
GO
EXEC Two 1
EXEC Two 0
-- answer: [[[5]], [["aero"], ["bergen"], ["eze"], ["kiel"], ["OSLO"]], [[5]], [[1, 2]]]

-- case: a result set keeps its rows when they are then deleted
SELECT Id FROM Trips WHERE Port = 'kiel' ORDER BY Id
DELETE Trips WHERE Port = 'kiel'
SELECT @@ROWCOUNT
-- answer: [[[10], [15]], [[2]]]

-- case: CATCH keeps what TRY did before the error
BEGIN TRY
    INSERT Events (What) VALUES ('before')
    IF 1 = 1
    BEGIN
        INSERT Events (What) VALUES ('inside')
        INSERT Events (Amount) VALUES (5000)
    END
    INSERT Events (What) VALUES ('after')
END TRY
BEGIN CATCH
    INSERT Events (What, Amount) VALUES ('caught', ERROR_NUMBER())
END CATCH
SELECT What, Amount FROM Events ORDER BY Id
-- answer: [[["before", null], ["inside", null], ["caught", 547]]]

-- case: a CATCH that rolls back undoes the transaction, and no more
DECLARE @step int
BEGIN TRY
    INSERT Events (What) VALUES ('outside')
    BEGIN TRAN
    SET @step = 1
    INSERT Events (What) VALUES ('inside')
    INSERT Ports (Code, Name) VALUES ('kiel', 'twin')
    COMMIT
END TRY
BEGIN CATCH
    IF @@TRANCOUNT > 0 ROLLBACK
    INSERT Events (What, Amount) VALUES ('caught', @step + ERROR_SEVERITY())
END CATCH
SELECT What, Amount, @@TRANCOUNT FROM Events ORDER BY Id
-- answer: [[["outside", null, 0], ["caught", 15, 0]]]

-- case: a transaction that begins before its TRY
BEGIN TRAN
DELETE Trips WHERE Id = 10
BEGIN TRY
    DELETE Trips WHERE Id = 15;
    THROW 50007, 'Stop', 3
    COMMIT
END TRY
BEGIN CATCH
    ROLLBACK
    SELECT ERROR_NUMBER(), ERROR_MESSAGE(), ERROR_STATE(), COUNT(*) FROM Trips
END CATCH
-- answer: [[[50007, "Stop", 3, 5]]]

-- case: ROLLBACK leaves variables alone and goes on, and BEGIN TRAN nests by counting
DECLARE @depth int
BEGIN TRAN
DELETE Trips
BEGIN TRAN
SET @depth = @@TRANCOUNT
COMMIT
IF @depth = 2
BEGIN
    ROLLBACK
    INSERT Events (What) VALUES ('undone')
END
ELSE COMMIT
SELECT @depth, @@TRANCOUNT, (SELECT COUNT(*) FROM Trips), (SELECT COUNT(*) FROM Events)
-- answer: [[[2, 0, 5, 1]]]

-- case: a savepoint undoes only what follows it
BEGIN TRAN
DELETE Trips WHERE Id = 10
SAVE TRAN half
DELETE Trips
ROLLBACK TRAN half
COMMIT
SELECT COUNT(*) FROM Trips
-- answer: [[[4]]]

-- case: a routine that tests @@ERROR goes on, by GOTO
CREATE PROCEDURE Book @Amount int AS
BEGIN TRAN
INSERT Events (What) VALUES ('first')
IF @@ERROR <> 0 GOTO failed
INSERT Events (Amount) VALUES (@Amount)
IF @@ERROR <> 0 GOTO failed
COMMIT
RETURN 0
failed:
ROLLBACK
RETURN 1
GO
DECLARE @good int, @bad int
EXEC @good = Book 1
EXEC @bad = Book 5000
SELECT @good, @bad, COUNT(*) FROM Events
-- by the docs: [[[0, 1, 2]]]

-- case: nearly every statement sets @@ROWCOUNT
DECLARE @a int, @b int, @c int, @d int, @x int
UPDATE Trips SET Seats = 1 WHERE Port = 'oslo'
SET @a = @@ROWCOUNT
SET @b = @@ROWCOUNT
SELECT @x = Id FROM Trips
IF @@ROWCOUNT = 5 SET @c = @@ROWCOUNT
SELECT @x = Id FROM Trips WHERE Id < 0
SELECT @a, @b, @c, @@ROWCOUNT
-- by the docs: [[[2, 1, 0, 0]]]

-- case: SCOPE_IDENTITY ignores a trigger's inserts
CREATE TRIGGER Noted ON Trips AFTER INSERT AS INSERT Events (What) SELECT Port FROM inserted
GO
DECLARE @one int
INSERT Trips (Port) VALUES ('eze')
SET @one = SCOPE_IDENTITY()
INSERT Trips (Port) SELECT Code FROM Ports WHERE Hub IS NULL
SELECT @one, SCOPE_IDENTITY(), (SELECT MAX(Id) FROM Events)
-- answer: [[[35, 45, 102]]]

-- case: the table of UPDATE … FROM is named again, and is no other
UPDATE Trips SET Note = p.Name FROM Trips JOIN Ports p ON p.Code = Trips.Port WHERE p.Country = 'de'
UPDATE t SET Seats += 1, Fare = NULL FROM Ports p, Trips t WHERE p.Code = t.Port AND p.Country = 'no'
UPDATE Trips SET IsFull = 1 FROM Trips t LEFT JOIN Ports p ON p.Code = t.Port AND p.Hub IS NULL WHERE p.Code IS NULL
DELETE p FROM Ports p LEFT JOIN Trips t ON t.Port = p.Code WHERE t.Id IS NULL
SELECT Id, Seats, Fare, Note, IsFull, (SELECT COUNT(*) FROM Ports) FROM Trips ORDER BY Id
-- by the docs: [[[10, 7, 10.5, "Kiel", false, 2], [15, 2, 20, "Kiel", true, 2], [20, null, null, "AB", true, 2], [25, 5, null, "c ", true, 2], [30, 4, 1, null, true, 2]]]

-- case: TOP and OUTPUT in writes
DECLARE @gone TABLE (Id int, Was int, Now int)
UPDATE Trips SET Seats = Seats * 2 OUTPUT inserted.Id, deleted.Seats, inserted.Seats INTO @gone WHERE Port = 'kiel'
DELETE TOP (2) Trips WHERE Seats = 4 OR Seats IS NULL
SELECT Id, Was, Now, @@ROWCOUNT, (SELECT COUNT(*) FROM Trips) FROM @gone ORDER BY Id
-- by the docs: [[[10, 7, 14, 2, 3], [15, 2, 4, 2, 3]]]

-- case: TOP over a join counts the rows that it deletes
DELETE TOP (2) p FROM Ports p JOIN Trips t ON t.Port = p.Code
SELECT @@ROWCOUNT, COUNT(*) FROM Ports
-- by the docs: [[[2, 3]]]

-- case: an INSERT gives its OUTPUT as the result
INSERT Events (What) OUTPUT inserted.Id, inserted.What VALUES ('a')
-- answer: [[[100, "a"]]]

-- case: MERGE
MERGE Ports AS p USING (VALUES ('KIEL ', 'Kil'), ('new', 'New'), ('eze', NULL)) AS s (Code, Name) ON p.Code = s.Code
WHEN MATCHED AND s.Name IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET Name = s.Name
WHEN NOT MATCHED THEN INSERT (Code, Name) VALUES (Code, Name);
SELECT Name, @@ROWCOUNT FROM Ports WHERE Hub IS NULL ORDER BY Name
-- by the docs: [[["Kil", 3], ["New", 3]]]

-- case: MERGE also sees the rows that its source lacks
DECLARE @n int
MERGE Ports AS p USING (VALUES ('KIEL ', 'Kil'), ('new', 'New'), ('eze', NULL)) AS s (Code, Name) ON p.Code = s.Code
WHEN MATCHED AND s.Name IS NOT NULL THEN UPDATE SET Name = s.Name
WHEN NOT MATCHED BY TARGET THEN INSERT (Code, Name) VALUES (Code, Name)
WHEN NOT MATCHED BY SOURCE AND Country = 'no' THEN DELETE
WHEN NOT MATCHED BY SOURCE THEN UPDATE SET Name = Code + '?';
SET @n = @@ROWCOUNT
SELECT Name, @n FROM Ports ORDER BY Code
-- by the docs: [[["aero?", 5], ["Èze", 5], ["Kil", 5], ["New", 5]]]

-- case: an INSTEAD OF trigger on a table that refuses every write
CREATE TRIGGER Kept ON Trips INSTEAD OF DELETE AS
DECLARE @n int = (SELECT COUNT(*) FROM deleted)
RAISERROR('%d trips stay', 16, 1, @n)
GO
DELETE Trips WHERE Port = 'oslo'
-- answer: "error: 2 trips stay"

-- case: a trigger fires once for each statement, also for no rows
CREATE TRIGGER Counted ON Trips AFTER INSERT, UPDATE, DELETE AS
INSERT Events (Amount) SELECT 10 * (SELECT COUNT(*) FROM inserted) + (SELECT COUNT(*) FROM deleted)
GO
UPDATE Trips SET Seats = 0 WHERE Port = 'oslo'
DELETE Trips WHERE Id = 0
DELETE Trips WHERE Id < 20
INSERT Trips (Seats) VALUES (1), (2), (3)
SELECT Amount FROM Events ORDER BY Id
-- answer: [[[22], [0], [2], [30]]]

-- case: a trigger doesn't fire for its own writes, and knows which columns were set
CREATE TRIGGER Stamped ON Trips AFTER UPDATE AS
IF @@ROWCOUNT = 0 RETURN
IF UPDATE(Fare) INSERT Events (What) VALUES ('fare')
UPDATE t SET Seats = t.Seats + 1 FROM Trips t JOIN inserted i ON i.Id = t.Id
GO
UPDATE Trips SET Fare = Fare WHERE Id = 10
UPDATE Trips SET Note = 'x' WHERE Id = 10
UPDATE Trips SET Fare = 1 WHERE Id = 0
SELECT Seats, (SELECT COUNT(*) FROM Events) FROM Trips WHERE Id = 10
-- by the docs: [[[9, 1]]]

-- case: a trigger refuses a write
CREATE TRIGGER Guarded ON Trips FOR DELETE AS
IF EXISTS (SELECT * FROM deleted WHERE IsFull = 1)
BEGIN
    RAISERROR('Trip %d is %s, 100%%', 16, 1, 15, 'full')
    ROLLBACK
END
GO
DELETE Trips WHERE Id = 10
DELETE Trips WHERE Id = 15
-- by the docs: "error: Trip 15 is full, 100%"

-- case: a temporary table ends with its procedure, and its identity follows ORDER BY
CREATE PROCEDURE Page @Size int AS
CREATE TABLE #page (Place int IDENTITY(1, 1) NOT NULL, Code varchar(8))
INSERT #page (Code) SELECT Code FROM Ports ORDER BY Name DESC
SELECT p.Code FROM Ports p JOIN #page ON #page.Code = p.Code WHERE Place <= @Size ORDER BY Place
DROP TABLE #page
GO
DECLARE @got TABLE (n int IDENTITY(5, 5), Code varchar(8))
INSERT @got EXEC Page 1
INSERT @got EXEC Page 2
SELECT n, Code FROM @got ORDER BY n
-- by the docs: [[[5, "OSLO"], [10, "OSLO"], [15, "kiel"]]]

-- case: INSERT … EXEC of a procedure that also has an OUTPUT parameter
CREATE PROCEDURE Full_ @Count int OUTPUT AS SELECT Id FROM Trips WHERE IsFull = 1 SET @Count = @@ROWCOUNT
GO
DECLARE @got TABLE (Id int)
DECLARE @n int
INSERT @got EXEC Full_ @n OUTPUT
SELECT SUM(g.Id), @n, CAST(0x0100000001 AS bigint) FROM (SELECT 1 AS One) o CROSS APPLY @got g
-- by the docs: [[[45, 2, 4294967297]]]

-- case: SELECT INTO and TRUNCATE
IF OBJECT_ID('tempdb..#t') IS NOT NULL DROP TABLE #t
SELECT Port, SUM(Fare) / 3 AS Third INTO #t FROM Trips GROUP BY Port
TRUNCATE TABLE Trips
INSERT Trips (Fare) SELECT Third FROM #t WHERE Port = 'kiel'
SELECT Id, Fare FROM Trips
-- answer: [[[10, 10.1666]]]

-- case: a table variable's key ignores case
DECLARE @t TABLE (Code varchar(8) PRIMARY KEY, n int NOT NULL DEFAULT 3 CHECK (n > 0))
BEGIN TRY
    INSERT @t (Code) VALUES ('a')
    INSERT @t (Code) VALUES ('A')
END TRY
BEGIN CATCH
    SELECT Code, n, ERROR_NUMBER() FROM @t
END CATCH
-- by the docs: [[["a", 3, 2627]]]

-- case: past its last row, a cursor leaves the variables alone
DECLARE @id int, @note nvarchar(1), @all nvarchar(20) = ''
DECLARE trips CURSOR LOCAL FAST_FORWARD FOR SELECT Id, Note FROM Trips WHERE Note IS NOT NULL ORDER BY Id DESC
OPEN trips
FETCH NEXT FROM trips INTO @id, @note
WHILE @@FETCH_STATUS = 0
BEGIN
    SET @all += @note
    UPDATE Trips SET Seats = 0 WHERE Id = @id
    FETCH NEXT FROM trips INTO @id, @note
END
CLOSE trips
DEALLOCATE trips
SELECT @id, @all, SUM(Seats) FROM Trips
-- by the docs: [[[10, "cAaa", 4]]]

-- case: RAISERROR below severity 11 is only a message
RAISERROR('Note', 10, 1) WITH NOWAIT
PRINT 'on'
SELECT 1
-- answer: [[[1]]]

-- case: an error is raised again with its message
BEGIN TRY
    RAISERROR('Too late', 16, 2)
END TRY
BEGIN CATCH
    DECLARE @text nvarchar(4000) = ERROR_MESSAGE() + '!', @severity int = ERROR_SEVERITY(), @state int = ERROR_STATE()
    RAISERROR(@text, @severity, @state)
END CATCH
-- answer: "error: Too late!"

-- case: a CATCH has its own error again after an inner one
BEGIN TRY
    THROW 50001, 'outer', 1
END TRY
BEGIN CATCH
    BEGIN TRY
        THROW 50002, 'inner', 1
    END TRY
    BEGIN CATCH
        PRINT ERROR_MESSAGE()
    END CATCH;
    THROW
END CATCH
-- by the docs: "error: outer"

-- case: SET ROWCOUNT
DECLARE @n int = 2
SET ROWCOUNT @n
INSERT Events (Amount) SELECT Id FROM Trips ORDER BY Id DESC
SET ROWCOUNT 0
SELECT Amount FROM Events UNION ALL SELECT 0 ORDER BY 1
-- by the docs: [[[0], [25], [30]]]

-- case: scalar, inline and multi-statement functions
CREATE FUNCTION dbo.Factorial (@n int) RETURNS bigint AS
BEGIN
    IF @n <= 1 RETURN 1
    RETURN @n * dbo.Factorial(@n - 1)
END
GO
CREATE FUNCTION dbo.From_ (@Port varchar(8) = 'kiel') RETURNS TABLE AS RETURN SELECT Id, Seats FROM Trips WHERE Port = @Port
GO
CREATE FUNCTION dbo.Upto (@n int) RETURNS @r TABLE (n int, Word varchar(3)) AS
BEGIN
    WHILE @n > 0
    BEGIN
        INSERT @r VALUES (@n, 'x')
        SET @n -= 1
    END
    RETURN
END
GO
CREATE FUNCTION dbo.Doubled (@n int) RETURNS @r TABLE (n int) AS
BEGIN
    INSERT @r SELECT n FROM dbo.Upto(@n)
    UPDATE @r SET n = n * 2
    RETURN
END
GO
SELECT f.Id, dbo.Factorial(f.Seats), SUM(d.n) FROM dbo.From_(DEFAULT) f CROSS APPLY dbo.Doubled(f.Seats) d GROUP BY f.Id, f.Seats ORDER BY f.Id
-- by the docs: [[[10, 5040, 56], [15, 2, 6]]]

-- case: a table-valued parameter
CREATE TYPE Numbers AS TABLE (n int)
GO
CREATE PROCEDURE Chosen @Ids Numbers READONLY AS SELECT SUM(Seats) FROM Trips WHERE Id IN (SELECT n FROM @Ids)
GO
DECLARE @ids Numbers
INSERT @ids VALUES (10), (15)
EXEC Chosen @ids
-- answer: [[[9]]]

-- case: LIKE with a pattern in a variable
DECLARE @set nvarchar(20) = '[a-e]%', @dot varchar(20) = 'k.%', @mark varchar(20) = '!_%', @not varchar(9) = '[^ko]_r%'
SELECT (SELECT COUNT(*) FROM Ports WHERE Code LIKE @set), (SELECT COUNT(*) FROM Ports WHERE Code LIKE @dot),
    (SELECT COUNT(*) FROM Ports WHERE '_' + Code LIKE @mark ESCAPE '!'), (SELECT COUNT(*) FROM Ports WHERE Code LIKE @not),
    REPLACE('Kiel.', LEFT(@dot, 1), '\1')
-- by the docs: [[[3, 0, 5, 2, "\\1iel."]]]

-- case: text becomes a date, or NULL
DECLARE @iso varchar(30) = '2024-03-02 10:00:00.002', @us varchar(30) = '3/2/24', @bad varchar(30) = 'today'
SELECT CAST(@iso AS datetime), CAST(@us AS date), CONVERT(date, '03/02/2024', 103), TRY_CONVERT(datetime, @bad)
-- by the docs: [[["2024-03-02T10:00:00.003000", "2024-03-02", "2024-02-03", null]]]

-- case: JSON
DECLARE @json nvarchar(max) = '{"trips": [{"id": 10, "to": {"port": "kiel"}}, {"id": "15"}], "n": 1.50}'
SELECT j.id, j.Port, JSON_VALUE(@json, '$.n'), JSON_VALUE(@json, '$.trips'), (SELECT COUNT(*) FROM OPENJSON(@json) WHERE [key] = 'n')
FROM OPENJSON(@json, '$.trips') WITH (id int, Port varchar(3) '$.to.port') j ORDER BY j.id
-- by the docs: [[[10, "kie", "1.50", null, 1], [15, null, "1.50", null, 1]]]

-- case: a CASE in a condition, and a chain of ELSE IF
DECLARE @n int = 2
IF CASE WHEN @n = 1 THEN 1 ELSE 0 END = 1 SELECT 'one' AS a
ELSE IF @n = NULL SELECT 'null' AS a
ELSE IF @n = 2 SELECT 'two' AS a
ELSE SELECT 'many' AS a
-- answer: [[["two"]]]

-- case: names, strings and comments stay what they are
CREATE PROCEDURE [a"; DROP TABLE trips; --] @x$body1$ nvarchar(60) = '$$; DROP TABLE trips; \' AS
/* $$; DROP TABLE trips;
BY HAND */
SELECT @x$body1$ AS [b"$body1$; --], 'one
two''' AS [loop] -- $body2$
GO
EXEC [a"; DROP TABLE trips; --]
-- by the docs: [[["$$; DROP TABLE trips; \\", "one\ntwo'"]]]

-- case: lock hints
DECLARE @next int
BEGIN TRAN
SELECT @next = MAX(Amount) FROM Events WITH (UPDLOCK, HOLDLOCK)
SELECT TOP 1 @next = Id FROM Trips WITH (UPDLOCK, READPAST) ORDER BY Id
COMMIT
SELECT @next
-- by the docs: [[[10]]]

-- case: dynamic SQL
PRINT 1
EXEC ('SELECT 1')
-- refused: Line 2: It runs dynamic SQL

-- case: a table variable that has to outlast a ROLLBACK
DECLARE @log TABLE (n int)
BEGIN TRAN
INSERT @log VALUES (1)
ROLLBACK
SELECT n FROM @log
-- refused: Line 3: In Postgres, a later ROLLBACK

-- case: a write after RAISERROR
RAISERROR('No', 16, 1)
DELETE Trips
-- refused: Line 1: It goes on to write

-- case: a caller's temporary table
SELECT n FROM #theirs
-- refused: Line 1: It uses #theirs, which it doesn't create

-- case: a GOTO backwards
again: PRINT 1
GOTO again
-- refused: Line 2: rowferry translates GOTO only forwards

-- case: a cursor that may see its loop's writes
DECLARE @id int
DECLARE c CURSOR FOR SELECT Id FROM Trips
OPEN c
FETCH c INTO @id
DELETE Trips
FETCH c INTO @id
-- refused: Line 5: It changes rows that the open cursor c reads

-- case: a CATCH around a call that fails halfway
CREATE PROCEDURE Both AS DELETE Trips INSERT Events (Amount) VALUES (5000)
GO
BEGIN TRY EXEC Both END TRY BEGIN CATCH PRINT 1 END CATCH
-- refused: Line 1: The CATCH keeps what both wrote

-- case: a result set in a loop
WHILE 1 = 1 SELECT 1
-- refused: Line 1: It gives a result set in a loop

-- case: the end of a caller's transaction
DELETE Trips
COMMIT
-- refused: Line 2: It ends a transaction that its caller began

-- case: a question about the caller's transaction
IF @@TRANCOUNT = 0 THROW 50001, 'Open a transaction first', 1
-- refused: Line 1: It asks about its caller's transaction

-- case: a transaction that an inner TRY begins, and an outer CATCH rolls back
BEGIN TRY
    DELETE Events
    BEGIN TRY BEGIN TRAN DELETE Trips DELETE Ports COMMIT END TRY BEGIN CATCH THROW END CATCH
END TRY
BEGIN CATCH IF @@TRANCOUNT > 0 ROLLBACK END CATCH
-- refused: Line 1: Its CATCH rolls back a transaction that an inner TRY begins

-- case: @@FETCH_STATUS behind a call, which may have fetched too
CREATE PROCEDURE Other AS PRINT 1
GO
EXEC Other
PRINT @@FETCH_STATUS
-- refused: Line 2: Here @@FETCH_STATUS may be

-- case: two variables that differ only in case
DECLARE @a int, @A int
-- refused: Line 1: It declares @A twice

-- case: a TRY_CAST that a number may not fit
SELECT TRY_CAST(CAST(Seats AS decimal(9, 0)) AS decimal(9, 8)) FROM Trips
-- refused: Line 1: rowferry translates TRY_CAST and TRY_CONVERT only of text

-- case: a FULL JOIN without an equality
SELECT COUNT(*) FROM Trips t FULL JOIN Events e ON e.Amount > t.Seats
-- refused: Line 1: Postgres keeps the unmatched rows of both sides only
