//! Markdown that may be hostile: its HTML is shown as text, and its links lead to the web or into the project.

use maud::{Markup, PreEscaped, html};
use percent_encoding::percent_decode_str;
use pulldown_cmark::{Alignment, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::page_request::PageRequest;

#[derive(Debug, PartialEq)]
enum Target {
    Outside,
    Inside(String),
    Nowhere,
}

/// `folder` is where the text lies.
fn resolve(folder: &str, link: &str) -> Target {
    if ["https://", "http://", "mailto:"].iter().any(|scheme| link.to_ascii_lowercase().starts_with(scheme)) {
        return Target::Outside;
    }
    let link = link.split(['#', '?']).next().unwrap_or_default();
    if link.is_empty() || link.contains(':') || link.starts_with("//") {
        return Target::Nowhere;
    }
    let (link, start) = (percent_decode_str(link).decode_utf8_lossy(), if link.starts_with('/') { "" } else { folder });
    let mut names = Vec::new();
    for name in start.split('/').chain(link.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    Target::Inside(names.join("/"))
}

pub fn render(request: &PageRequest, folder: &str, text: &str) -> Markup {
    // For each image that is open, whether it became a link because it is on another host.
    let mut images = Vec::new();
    let safe = |event| match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        // Alignment would take an inline style, which the policy forbids.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        Event::Start(Tag::Link { link_type, dest_url, title, id }) if link_type != LinkType::Email => {
            let dest_url = match resolve(folder, &dest_url) {
                Target::Outside => dest_url,
                Target::Inside(path) => request.url_here("files", &path).into(),
                Target::Nowhere => "#".into(),
            };
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
            let target = resolve(folder, &dest_url);
            images.push(!matches!(target, Target::Inside(_)));
            Event::Start(match target {
                Target::Inside(path) => {
                    Tag::Image { link_type, dest_url: request.url_here("raw", &path).into(), title, id }
                }
                Target::Outside => Tag::Link { link_type, dest_url, title, id },
                Target::Nowhere => Tag::Link { link_type, dest_url: "#".into(), title, id },
            })
        }
        Event::End(TagEnd::Image) if images.pop() == Some(true) => Event::End(TagEnd::Link),
        other => other,
    };
    let (options, mut body) =
        (Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS, String::new());
    pulldown_cmark::html::push_html(&mut body, Parser::new_ext(text, options).map(safe));
    html! { article .panel.prose { (PreEscaped(body)) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_lead_to_the_web_or_into_the_project() {
        assert_eq!(resolve("a/b", "HTTPS://example.com"), Target::Outside);
        for (link, path) in [("c%20d.md#top", "a/b/c d.md"), ("../../../../x", "x"), ("/top.md", "top.md")] {
            assert_eq!(resolve("a/b", link), Target::Inside(path.into()));
        }
        for link in ["javascript:alert(1)", " JaVa\tscript:x", "data:text/html,x", "//example.com"] {
            assert_eq!(resolve("", link), Target::Nowhere);
        }
    }
}
