//! What the manifest says of a text, so that an agent can choose one without opening it.

use ws_shared::document::ZIP;
use ws_shared::profile::{Years, captions, headings, names};
use ws_shared::proto::{Caption, Description};

use crate::text::brief;

const NAMES: usize = 3;
/// Of the first name's mentions.
const MINOR: f32 = 0.3;
const HEADINGS: usize = 8;
const TABLES: usize = 8;

pub fn profiled(description: Description, text: &str) -> Description {
    // Cells and columns have capitals, and are no names.
    let is_prose = !["xlsx", "xls", "ods", "parquet", "sqlite", ZIP].contains(&description.format.as_str());
    let names = if is_prose { names(&description.title, text) } else { Vec::new() };
    let major = names.iter().take(NAMES).filter(|name| name.mentions >= MINOR * names[0].mentions);
    let caption = |(caption, page)| Caption { caption: brief(caption), page };
    Description {
        about: major.map(|name| brief(&name.words)).collect(),
        year: Years::of(text).main(),
        headings: headings(if is_prose { text } else { "" }, HEADINGS).into_iter().map(brief).collect(),
        tables: captions(text, TABLES).into_iter().map(caption).collect(),
        ..description
    }
}
