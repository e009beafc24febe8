//! A file inside a mail. It shares the mail's limits on time, memory and text.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ws_shared::document::Markup;

use crate::kind::Kind;
use crate::text::{Text, brief};
use crate::{Options, Refusal};

const MAX_DEPTH: usize = 5;

/// Writes what `read` gives under the attachment's mark. If it cannot be read, the mail still can.
pub fn enclose(
    name: &str,
    text: &mut Text,
    read: impl FnOnce(&mut Text) -> Result<(), Refusal>,
) -> Result<(), Refusal> {
    let name = brief(if name.is_empty() { "unnamed" } else { name });
    let outer = text.enter_attachment(&name);
    let outcome = match text.depth() {
        ..=MAX_DEPTH => catch_unwind(AssertUnwindSafe(|| read(text)))
            .unwrap_or_else(|_| Err(Refusal::damaged("the parser cannot get past it"))),
        _ => Err(Refusal::Inflating(format!("attachments are read {MAX_DEPTH} deep"))),
    };
    if let Err(refusal) = outcome {
        let reason = refusal.describe().map_err(Refusal::Machine)?.ok_or(Refusal::OutOfMemory)?.reason;
        text.mark(&format!("not read: {reason}"));
        text.lacks(reason);
    }
    text.leave_attachment(outer);
    Ok(())
}

pub fn read(name: &str, bytes: &[u8], options: &Options, text: &mut Text) -> Result<(), Refusal> {
    let options = Options { markup: name.rsplit_once('.').and_then(|(_, end)| Markup::by_extension(end)), ..*options };
    enclose(name, text, |text| {
        let mut file = tempfile::NamedTempFile::new_in(".").map_err(Refusal::Machine)?;
        file.write_all(bytes).map_err(Refusal::Machine)?;
        crate::read(file.path(), Kind::of(file.path(), &options).map_err(Refusal::Machine)?, &options, text)
    })
}
