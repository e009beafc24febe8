use std::fs::File;
use std::path::Path;

use parquet::basic::LogicalType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::printer::print_schema;
use parquet::schema::types::Type;
use ws_shared::text::count;

use super::{FIRST_ROWS, begin, shortened};
use crate::Refusal;
use crate::text::{Text, brief};

pub fn read(source: &Path, has_only_ends: bool, text: &mut Text) -> Result<(), Refusal> {
    let file = SerializedFileReader::new(File::open(source).map_err(Refusal::Machine)?).map_err(Refusal::damaged)?;
    let (about, mut schema) = (file.metadata().file_metadata(), Vec::new());
    let with_rows = format!("its schema and its first {FIRST_ROWS} rows");
    begin(if has_only_ends { "its schema" } else { &with_rows }, text);
    text.lines(&count(usize::try_from(about.num_rows()).unwrap_or_default(), "row"));
    print_schema(&mut schema, about.schema());
    text.verbatim(&String::from_utf8_lossy(&schema));
    if has_only_ends {
        return Ok(());
    }
    text.gap();
    text.row(about.schema().get_fields().iter().map(|field| field.name()));
    let rows = file.get_row_iter(None).and_then(|rows| {
        rows.with_batch_size(FIRST_ROWS).take(FIRST_ROWS).try_for_each(|row| {
            let row = row?;
            text.row(
                row.get_column_iter().zip(about.schema().get_fields()).map(|((_, field), column)| shown(field, column)),
            );
            Ok(())
        })
    });
    if let Err(error) = rows {
        text.lacks(format!("its rows cannot be read: {}", brief(&error.to_string())));
    }
    Ok(())
}

fn shown(field: &Field, column: &Type) -> String {
    match (field, column.get_basic_info().logical_type_ref()) {
        (Field::Str(words), _) => shortened(words),
        (Field::Bytes(bytes), _) => format!("({})", count(bytes.len(), "byte")),
        (_, Some(LogicalType::Timestamp(time))) => {
            // The library leaves nanoseconds as a number, and takes every time for one in UTC.
            let words = if let Field::Long(nanos) = field {
                Field::TimestampMicros(nanos / 1000).to_string()
            } else {
                field.to_string()
            };
            if time.is_adjusted_to_u_t_c { words } else { words.replace(" +00:00", "") }
        }
        _ => shortened(&field.to_string()),
    }
}
