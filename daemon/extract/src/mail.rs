//! Mail: its headers, its body, and each attachment.

use mail_parser::{Address, Message, MessageParser, MimeHeaders, PartType};

use crate::kind::without_bom;
use crate::text::{Text, brief};
use crate::{Options, Refusal, attachments, html};

/// `people` are those whom it is from and to, and who got a copy and a blind one.
pub fn write_headers(people: [String; 4], date: String, subject: &str, text: &mut Text) {
    let values = people.into_iter().chain([date, subject.into()]);
    for (name, value) in ["From", "To", "Cc", "Bcc", "Date", "Subject"].into_iter().zip(values) {
        if !value.trim().is_empty() {
            text.lines(&format!("{name}: {}", Vec::from_iter(value.split_whitespace()).join(" ")));
        }
    }
    text.title = subject.into();
    text.gap();
}

pub fn listed<'a>(people: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let shown = people.map(|(name, address)| match (name, address) {
        (only, "") | ("", only) => only.to_owned(),
        _ if name == address => name.to_owned(),
        _ => format!("{name} <{address}>"),
    });
    Vec::from_iter(shown).join(", ")
}

pub fn read_eml(bytes: &[u8], options: &Options, text: &mut Text) -> Result<(), Refusal> {
    let message = MessageParser::default().parse(without_bom(bytes));
    write_eml(&message.ok_or_else(|| Refusal::damaged("it has no headers"))?, options, text)
}

fn write_eml(message: &Message, options: &Options, text: &mut Text) -> Result<(), Refusal> {
    let people = |field: Option<&Address>| {
        let all = field.into_iter().flat_map(Address::iter);
        listed(all.map(|one| (one.name().unwrap_or_default(), one.address().unwrap_or_default())))
    };
    let date = message.date().map(mail_parser::DateTime::to_rfc3339).unwrap_or_default();
    let people = [message.from(), message.to(), message.cc(), message.bcc()].map(people);
    write_headers(people, date, message.subject().unwrap_or_default(), text);
    // Of two alternatives, the plain one is often only a note that says to read the other.
    for part in message.html_bodies() {
        match &part.body {
            PartType::Text(body) => text.lines(body),
            PartType::Html(body) => drop(html::write(body, text)),
            _ => {}
        }
        text.gap();
    }
    for part in message.attachments() {
        let name = part.attachment_name().unwrap_or_default();
        match &part.body {
            PartType::Message(inner) => {
                let name = inner.subject().filter(|_| name.is_empty()).unwrap_or(name);
                attachments::enclose(name, text, |text| write_eml(inner, options, text))?;
            }
            PartType::Html(body) => attachments::enclose(name, text, |text| {
                html::write(body, text);
                Ok(())
            })?,
            PartType::Text(body) if body.contains(char::REPLACEMENT_CHARACTER) => {
                attachments::read(name, part.contents(), options, text)?;
                text.lacks(format!("some letters of '{}' are lost, as it does not name its encoding", brief(name)));
            }
            _ => attachments::read(name, part.contents(), options, text)?,
        }
    }
    Ok(())
}
