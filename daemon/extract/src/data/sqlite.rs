use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use ws_shared::text::count;

use super::{FIRST_ROWS, begin, shortened};
use crate::Refusal;
use crate::text::{Text, brief};

/// A view or a virtual table is a program, and is not run.
const OBJECTS: &str = "SELECT name, sql, type = 'table' AND rootpage > 0 FROM sqlite_schema
    WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\'";

pub fn read(source: &Path, has_only_ends: bool, text: &mut Text) -> Result<(), Refusal> {
    let with_rows = format!("its schema, and the first {FIRST_ROWS} rows of each table");
    begin(if has_only_ends { "its schema" } else { &with_rows }, text);
    write(source, has_only_ends, text).map_err(Refusal::damaged)
}

fn write(source: &Path, has_only_ends: bool, text: &mut Text) -> rusqlite::Result<()> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let database = Connection::open_with_flags(format!("file:{}?immutable=1", source.display()), flags)?;
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
    let mut objects = database.prepare(OBJECTS)?;
    for object in objects.query_map([], |row| <(String, String, bool)>::try_from(row))? {
        let (name, sql, has_rows) = object?;
        text.gap();
        text.verbatim(&(sql + ";"));
        if has_rows
            && !has_only_ends
            && let Err(error) = write_rows(&database, &name, text)
        {
            text.lacks(format!("the table '{}' cannot be read: {}", brief(&name), brief(&error.to_string())));
        }
    }
    Ok(())
}

fn write_rows(database: &Connection, name: &str, text: &mut Text) -> rusqlite::Result<()> {
    let table = format!("\"{}\"", name.replace('"', "\"\""));
    let all: i64 = database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?;
    text.lines(&format!("{name}: {}", count(usize::try_from(all).unwrap_or_default(), "row")));
    let mut first = database.prepare(&format!("SELECT * FROM {table} LIMIT {FIRST_ROWS}"))?;
    text.row(first.column_names());
    let (width, mut rows) = (first.column_count(), first.query([])?);
    while let Some(row) = rows.next()? {
        let cells = (0..width).map(|at| {
            row.get_ref(at).map(|value| match value {
                ValueRef::Null => "NULL".into(),
                ValueRef::Integer(number) => number.to_string(),
                ValueRef::Real(number) => format!("{number:?}"),
                ValueRef::Text(words) => shortened(&String::from_utf8_lossy(words)),
                ValueRef::Blob(bytes) => format!("({})", count(bytes.len(), "byte")),
            })
        });
        text.row(cells.collect::<Result<Vec<_>, _>>()?);
    }
    Ok(())
}
