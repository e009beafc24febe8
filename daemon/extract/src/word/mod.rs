//! Word processors' files and books. `anydoc` reads the body, and leaves out comments, headers and footers. So each
//! format's module finds those, and puts an anchor into the body where a comment belongs.

mod doc;
mod docx;
mod rtf;

use std::borrow::Cow;

use anydoc::Format;

use crate::Refusal;
use crate::blocks::{EMBEDDED, Writer, first_heading};
use crate::open_document::{self, CONTENT};
use crate::package::Package;
use crate::text::{Comment, Text, brief};

/// A file with anchors, and the comments that they number.
type Anchored<'a> = (Cow<'a, [u8]>, Vec<Comment>);

pub fn read(format: Format, bytes: &[u8], text: &mut Text) -> Result<(), Refusal> {
    // First, as it tells an encrypted or inflating file from a damaged one.
    let mut document = anydoc::to_document(bytes, format)?;
    text.title = first_heading(&document.blocks);
    let anchored = match format {
        Format::Docx => docx::prepare(bytes, text),
        Format::Odt => prepare_odt(bytes, text),
        Format::Rtf => rtf::prepare(bytes, text),
        Format::Doc => doc::prepare(bytes, &mut document, text).map(|comments| (bytes.into(), comments)),
        _ => Ok((bytes.into(), Vec::new())),
    };
    let comments = match anchored {
        Ok((Cow::Owned(anchored), comments)) => {
            drop(document);
            document = anydoc::to_document(&anchored, format)?;
            comments
        }
        Ok((_, comments)) => comments,
        Err(Refusal::Damaged(cause) | Refusal::Inflating(cause)) => {
            text.lacks(format!("its comments, headers and footers cannot be read: {}", brief(&cause)));
            Vec::new()
        }
        Err(other) => return Err(other),
    };
    text.lacks_all(document.assets.len(), EMBEDDED);
    text.gap();
    let mut writer = Writer::new(&document, comments);
    writer.blocks(&document.blocks, "", text);
    writer.finish(text);
    Ok(())
}

fn prepare_odt<'a>(bytes: &'a [u8], text: &mut Text) -> Result<Anchored<'a>, Refusal> {
    let mut package = Package::open(bytes)?;
    open_document::write_margins(&mut package, text)?;
    let (content, comments) = open_document::with_anchors(&package.part(CONTENT)?)?;
    Ok((if comments.is_empty() { bytes.into() } else { package.with(&[(CONTENT, content)])?.into() }, comments))
}
