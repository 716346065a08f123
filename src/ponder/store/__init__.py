"""What ponder keeps: SQLite and PostgreSQL through one set of queries."""
