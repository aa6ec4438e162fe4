"""A stand-in for SQL Server: a small TDS server that Microsoft's driver connects to.

Rows live in Postgres. `tds` speaks the protocol, `tsql` translates expressions and queries, and
`statements` carries out batches. What the stand-in doesn't know gets an error, never a guess.

It differs from SQL Server in these ways: readers pass over uncommitted rows (as on Azure SQL), a batch ends
at its first error, text sorts by ICU's rules, and xml and spatial values keep the text that they were given.
Procedures and triggers are stored and never run, and an encrypted column is only marked as such.
The files that comments name are pages of Microsoft's documentation, in MicrosoftDocs/sql-docs.
"""
