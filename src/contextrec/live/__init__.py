"""The live store: events, erased users and hidden items, kept in a database beside a served model."""
