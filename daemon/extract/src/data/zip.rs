use std::fs::File;
use std::path::Path;

use ws_shared::text::{count, one_line};
use zip::ZipArchive;

use crate::Refusal;
use crate::text::Text;

/// Nothing in it is inflated.
pub fn read(source: &Path, text: &mut Text) -> Result<(), Refusal> {
    let archive = ZipArchive::new(File::open(source).map_err(Refusal::Machine)?).map_err(Refusal::damaged)?;
    let files = || archive.file_names().filter(|name| !name.ends_with('/'));
    super::begin("the names of its files", text);
    text.lines(&count(files().count(), "file"));
    files().for_each(|name| text.verbatim(&one_line(name)));
    Ok(())
}
