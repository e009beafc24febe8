//! Mail: its headers, its body, and each attachment.

use mail_parser::{Address, Message, MessageParser, MimeHeaders, PartType};
use msg_parser::{Outlook, Person};

use crate::kind::without_bom;
use crate::text::Text;
use crate::{Options, Refusal, attachments, html, word};

fn write_headers(headers: [(&str, String); 6], text: &mut Text) {
    for (name, value) in headers.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
        text.lines(&format!("{name}: {}", Vec::from_iter(value.split_whitespace()).join(" ")));
        if name == "Subject" {
            text.title = value;
        }
    }
    text.gap();
}

fn listed<'a>(people: impl Iterator<Item = (&'a str, &'a str)>) -> String {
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
    let headers = [
        ("From", people(message.from())),
        ("To", people(message.to())),
        ("Cc", people(message.cc())),
        ("Bcc", people(message.bcc())),
        ("Date", message.date().map(mail_parser::DateTime::to_rfc3339).unwrap_or_default()),
        ("Subject", message.subject().unwrap_or_default().into()),
    ];
    write_headers(headers, text);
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
            _ => attachments::read(name, part.contents(), options, text)?,
        }
    }
    Ok(())
}

pub fn read_msg(bytes: &[u8], options: &Options, text: &mut Text) -> Result<(), Refusal> {
    write_msg(&Outlook::from_slice(bytes).map_err(Refusal::damaged)?, options, text)
}

fn write_msg(message: &Outlook, options: &Options, text: &mut Text) -> Result<(), Refusal> {
    let people = |all: &[Person]| listed(all.iter().map(|one| (one.name.as_str(), one.email.as_str())));
    let times = [&message.client_submit_time, &message.message_delivery_time, &message.headers.date];
    let headers = [
        ("From", people(std::slice::from_ref(&message.sender))),
        ("To", people(&message.to)),
        ("Cc", people(&message.cc)),
        ("Bcc", people(&message.bcc)),
        ("Date", times.into_iter().find(|time| !time.is_empty()).cloned().unwrap_or_default()),
        ("Subject", message.subject.clone()),
    ];
    write_headers(headers, text);
    if !message.body.trim().is_empty() {
        text.lines(&message.body);
    } else if let Some(body) =
        Some(message.html.clone()).filter(|html| !html.is_empty()).or_else(|| message.html_from_rtf())
    {
        html::write(&body, text);
    } else if let Some(body) = message.rtf_decompressed() {
        word::read(anydoc::Format::Rtf, &body, text)?;
    }
    for part in &message.attachments {
        let names = [&part.long_file_name, &part.file_name, &part.display_name];
        let name = names.into_iter().find(|name| !name.is_empty()).map_or("", String::as_str);
        match part.as_message() {
            Some(inner) => {
                attachments::enclose(name, text, |text| write_msg(&inner.map_err(Refusal::damaged)?, options, text))?;
            }
            None => attachments::read(name, &part.payload_bytes, options, text)?,
        }
    }
    Ok(())
}
