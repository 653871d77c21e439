"""Export as an SQL query for DuckDB, PostgreSQL or SQLite."""
