//! Comments, headers and footers, which all three kinds of OpenDocument file write alike.

use roxmltree::Node;

use crate::Refusal;
use crate::blocks::anchor;
use crate::package::{Package, all, attribute, edited, parse};
use crate::text::{Comment, Margin, Text};

pub const CONTENT: &str = "content.xml";
/// What they hold is a placeholder, or was true when the file was saved.
const FIELDS: [&str; 6] = ["page-number", "page-count", "sheet-name", "date", "time", "title"];

fn words(under: Node) -> String {
    let is_shown = |node: &Node| {
        let mut above = node.ancestors().take_while(|above| *above != under).map(|above| above.tag_name().name());
        above.clone().any(|name| matches!(name, "p" | "h")) && !above.any(|name| FIELDS.contains(&name))
    };
    let part = |node: Node<'_, '_>| match node.tag_name().name() {
        "p" | "h" | "s" | "tab" | "line-break" => " ".to_owned(),
        _ => node.text().filter(|_| node.is_text() && is_shown(&node)).unwrap_or_default().to_owned(),
    };
    under.descendants().map(part).collect()
}

/// Of the pages that it is printed on.
pub fn write_margins(package: &mut Package, text: &mut Text) -> Result<(), Refusal> {
    let styles = package.part("styles.xml")?;
    for page in all(parse(&styles)?.root(), "master-page") {
        for part in page.children().filter(|part| attribute(*part, "display") != "false") {
            let name = if part.has_tag_name("frame") { attribute(part, "class") } else { part.tag_name().name() };
            match name.split('-').next() {
                Some("header") => text.margin(Margin::Header, &words(part)),
                Some("footer") => text.margin(Margin::Footer, &words(part)),
                _ => {}
            }
        }
    }
    Ok(())
}

pub fn comment(annotation: Node) -> Comment {
    let author = all(annotation, "creator").next().and_then(|creator| creator.text());
    Comment { author: author.unwrap_or_default().into(), words: words(annotation) }
}

/// The content with an anchor in place of each comment, and the comments.
pub fn with_anchors(content: &str) -> Result<(String, Vec<Comment>), Refusal> {
    let document = parse(content)?;
    let found = Vec::from_iter(all(document.root(), "annotation").filter(|node| all(*node, "p").next().is_some()));
    let edits = found.iter().enumerate().map(|(number, node)| (node.range(), anchor(number)));
    Ok((edited(content, edits), found.iter().copied().map(comment).collect()))
}
