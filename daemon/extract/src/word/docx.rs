use std::collections::HashMap;

use roxmltree::Node;

use super::Anchored;
use crate::Refusal;
use crate::blocks::anchor;
use crate::package::{Package, all, attribute, edited, parse};
use crate::text::{Comment, Margin, Text};

const WITH_COMMENTS: [&str; 3] = ["word/document.xml", "word/footnotes.xml", "word/endnotes.xml"];

fn words(under: Node) -> String {
    // A text box is written twice, the second time for older programs.
    let is_shown =
        |node: &Node| node.ancestors().all(|above| !matches!(above.tag_name().name(), "Fallback" | "moveFrom"));
    let part = |node: Node<'_, '_>| match node.tag_name().name() {
        "t" if is_shown(&node) => node.text().unwrap_or_default().to_owned(),
        "p" | "tab" | "ptab" | "br" => " ".into(),
        "noBreakHyphen" => "-".into(),
        _ => String::new(),
    };
    under.descendants().map(part).collect()
}

pub fn prepare<'a>(bytes: &'a [u8], text: &mut Text) -> Result<Anchored<'a>, Refusal> {
    let mut package = Package::open(bytes)?;
    for (start, margin) in [("word/header", Margin::Header), ("word/footer", Margin::Footer)] {
        for name in package.names_starting(start) {
            text.margin(margin, &words(parse(&package.part(&name)?)?.root()));
        }
    }
    let listed = package.part("word/comments.xml")?;
    let listed = parse(&listed)?;
    let comment = |node| Comment { author: attribute(node, "author").into(), words: words(node) };
    let comments = Vec::from_iter(all(listed.root(), "comment").map(comment));
    if comments.is_empty() {
        return Ok((bytes.into(), comments));
    }
    let numbers: HashMap<_, _> = all(listed.root(), "comment").map(|node| attribute(node, "id")).zip(0..).collect();
    let mut parts = Vec::new();
    for name in WITH_COMMENTS {
        let xml = package.part(name)?;
        let part = parse(&xml)?;
        let edit = |node: Node| {
            let (number, namespace) = (numbers.get(attribute(node, "id"))?, node.tag_name().namespace()?);
            Some((node.range(), format!("<t xmlns=\"{namespace}\">{}</t>", anchor(*number))))
        };
        parts.push((name, edited(&xml, all(part.root(), "commentReference").filter_map(edit))));
    }
    Ok((package.with(&parts)?.into(), comments))
}
