use std::collections::HashMap;

use roxmltree::Node;

use super::Anchored;
use crate::Refusal;
use crate::blocks::anchor;
use crate::package::{Package, all, attribute, edited, parse};
use crate::text::{Comment, Margin, Text, would_join};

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

fn is_raised(run: Node) -> bool {
    all(run, "vertAlign").any(|own| attribute(own, "val") == "superscript")
}

/// A raised figure straight after another would otherwise make one number with it.
fn is_exponent(words: Node) -> bool {
    let Some(run) = words.parent().filter(|run| is_raised(*run)) else { return false };
    let before = run.prev_siblings().skip(1).find(|other| other.has_tag_name("r"));
    before.is_some_and(|before| {
        let last = all(before, "t").last().and_then(|last| last.text()).unwrap_or_default();
        !is_raised(before) && would_join(last, words.text().unwrap_or_default())
    })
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
    let numbers: HashMap<_, _> = all(listed.root(), "comment").map(|node| attribute(node, "id")).zip(0..).collect();
    let mut parts = Vec::new();
    for name in WITH_COMMENTS {
        let xml = package.part(name)?;
        let part = parse(&xml)?;
        let edit = |node: Node| {
            let (range, words) = match node.tag_name().name() {
                "commentReference" => (node.range(), anchor(*numbers.get(attribute(node, "id"))?)),
                "t" if is_exponent(node) => (node.range().start..node.range().start, "^".into()),
                _ => return None,
            };
            Some((range, format!("<t xmlns=\"{}\">{words}</t>", node.tag_name().namespace()?)))
        };
        let edits = Vec::from_iter(part.descendants().filter_map(edit));
        if !edits.is_empty() {
            parts.push((name, edited(&xml, edits)));
        }
    }
    Ok((if parts.is_empty() { bytes.into() } else { package.with(&parts)?.into() }, comments))
}
