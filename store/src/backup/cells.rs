//! The values of a backup's rows. They are decrypted, so that a backup does not depend on the database's key.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, Row};

use super::damaged;
use crate::encryption::Cipher;
use crate::encryption::columns::{self, Column};
use crate::{Result, or_log};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Cell {
    Number(i64),
    Text(String),
    Bytes {
        base64: String,
    },
    /// It did not decrypt. It is restored as it was stored, and so stays one named failure.
    Unreadable {
        unreadable: Box<Cell>,
    },
}

impl Cell {
    fn bytes(bytes: &[u8]) -> Self {
        Self::Bytes { base64: BASE64_STANDARD.encode(bytes) }
    }

    fn read(row: &AnyRow, index: usize) -> Result<Self> {
        let cell = row
            .try_get(index)
            .map(Self::Number)
            .or_else(|_| row.try_get(index).map(Self::Text))
            .or_else(|_| row.try_get(index).map(Self::bytes));
        Ok(cell?)
    }

    pub(super) fn bind(self, query: Query<'_, Any, AnyArguments>) -> Result<Query<'_, Any, AnyArguments>> {
        Ok(match self {
            Self::Number(number) => query.bind(number),
            Self::Text(text) => query.bind(text),
            Self::Bytes { base64 } => query.bind(BASE64_STANDARD.decode(base64).map_err(|_| damaged())?),
            Self::Unreadable { unreadable } => unreadable.bind(query)?,
        })
    }
}

/// Where the encrypted columns are in the rows of one table.
#[derive(Default)]
pub(super) struct Layout(Vec<Field>);

struct Field {
    column: &'static Column,
    index: usize,
    /// Those of the columns that name the row.
    row: Vec<usize>,
}

impl Layout {
    /// A table of an older format may lack an encrypted column.
    pub(super) fn new(table: &str, names: &[String]) -> Result<Self> {
        let index_of = |name: &&str| names.iter().position(|own| own == name);

        let mut fields = Vec::new();
        for column in columns::ALL.iter().filter(|column| column.table == table) {
            let Some(index) = index_of(&column.name) else { continue };
            let row = column.row.iter().map(index_of).collect::<Option<_>>().ok_or_else(damaged)?;
            fields.push(Field { column, index, row });
        }
        Ok(Self(fields))
    }

    pub(super) fn decrypt(&self, cipher: &Cipher, row: &AnyRow) -> Result<Vec<Cell>> {
        let cell = |index: usize| {
            let Some(field) = self.0.iter().find(|field| field.index == index) else {
                return Cell::read(row, index);
            };
            let names: Vec<&str> =
                field.row.iter().map(|index| row.try_get(*index)).collect::<sqlx::Result<_>>()?;
            let decrypted = if field.column.is_binary {
                cipher
                    .decrypt_bytes(field.column, &names, row.try_get(index)?)
                    .map(|bytes| Cell::bytes(&bytes))
            } else {
                cipher.decrypt(field.column, &names, row.try_get(index)?).map(Cell::Text)
            };
            match or_log(decrypted) {
                Some(cell) => Ok(cell),
                None => Ok(Cell::Unreadable { unreadable: Cell::read(row, index)?.into() }),
            }
        };
        (0..row.len()).map(cell).collect()
    }

    /// The row has a cell for each name that the layout was made from.
    pub(super) fn encrypt(&self, cipher: &Cipher, cells: &mut [Cell]) -> Result<()> {
        for Field { column, index, row } in &self.0 {
            let name = |index: &usize| match &cells[*index] {
                Cell::Text(text) => Ok(text.as_str()),
                _ => Err(damaged()),
            };
            let names = row.iter().map(name).collect::<Result<Vec<_>>>()?;

            let encrypted = match &cells[*index] {
                Cell::Text(text) => Cell::Text(cipher.encrypt(column, &names, text)),
                Cell::Bytes { base64 } => {
                    let bytes = BASE64_STANDARD.decode(base64).map_err(|_| damaged())?;
                    Cell::bytes(&cipher.encrypt_bytes(column, &names, bytes))
                }
                Cell::Unreadable { .. } => continue,
                Cell::Number(_) => return Err(damaged()),
            };
            cells[*index] = encrypted;
        }
        Ok(())
    }
}
