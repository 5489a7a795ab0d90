//! The few places where SQLite and PostgreSQL need different words.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    fn pick<T>(self, sqlite: T, postgres: T) -> T {
        if self == Self::Sqlite { sqlite } else { postgres }
    }

    pub(crate) fn begin_reading(self) -> &'static str {
        self.pick("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    }

    /// Writers take turns at the counter, and each must see all that the last one committed.
    pub(crate) fn begin_writing(self) -> &'static str {
        self.pick("BEGIN", "BEGIN ISOLATION LEVEL READ COMMITTED")
    }

    /// Text sorts by its bytes in both, whatever the server's locale.
    pub(crate) fn migration(self, sql: &str) -> String {
        sql.replace("BYTES", self.pick("BLOB", "BYTEA"))
            .replace(" TEXT ", self.pick(" TEXT ", " TEXT COLLATE \"C\" "))
    }

    /// A table whose column `value` has each element of the JSON array in `$1`.
    pub(crate) fn elements(self) -> &'static str {
        self.pick("jsonb_each($1)", "jsonb_array_elements(CAST($1 AS jsonb))")
    }

    /// The column that locates a row in any table, until that row is written.
    pub(crate) fn row_address(self) -> &'static str {
        self.pick("rowid", "ctid")
    }

    /// The test for the row at an address that is given as text.
    pub(crate) fn is_at(self, table: &str, address: &str) -> String {
        format!("{table}.{} = CAST({address} AS {})", self.row_address(), self.pick("INTEGER", "tid"))
    }

    pub(crate) fn unhex(self, text: &str) -> String {
        self.pick(format!("unhex({text})"), format!("decode({text}, 'hex')"))
    }
}
