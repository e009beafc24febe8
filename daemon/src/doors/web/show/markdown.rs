//! Markdown that may be hostile: its HTML is shown as text, and its links lead to the web or into the project.

use std::collections::HashMap;

use linkify::{LinkFinder, LinkKind};
use maud::{Markup, PreEscaped, html};
use percent_encoding::percent_decode_str;
use pulldown_cmark::{CodeBlockKind, CowStr, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::code::Highlighter;
use crate::doors::web::page_request::{PageRequest, encoded};

const OPTIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS)
    .union(Options::ENABLE_FOOTNOTES);

#[derive(Debug, PartialEq)]
enum Target {
    Outside,
    Inside(String),
    Nowhere,
}

/// What a text's links are relative to.
pub struct Links {
    project: String,
    folder: String,
    /// The query that keeps a link at the change that the page shows.
    query: String,
}

impl Links {
    pub fn of(request: &PageRequest, folder: &str) -> Self {
        let query = request.options.at.map(|at| format!("?at={at}")).unwrap_or_default();
        Self { project: request.ticket.project.clone(), folder: folder.into(), query }
    }

    fn url(&self, view: &str, path: &str) -> String {
        format!("/p/{}/{view}/{}{}", self.project, encoded(path), self.query)
    }

    fn link<'a>(&self, written: CowStr<'a>) -> CowStr<'a> {
        let anchor = written.find('#').map_or("", |start| &written[start..]).to_owned();
        match resolve(&self.folder, &written) {
            Target::Outside => written,
            Target::Inside(path) => (self.url("files", &path) + &anchor).into(),
            Target::Nowhere => {
                if written.starts_with('#') {
                    written
                } else {
                    "#".into()
                }
            }
        }
    }

    /// None for one that is on another host, or nowhere.
    fn picture<'a>(&self, written: &CowStr<'a>) -> Option<CowStr<'a>> {
        match resolve(&self.folder, written) {
            Target::Inside(path) => Some(self.url("raw", &path).into()),
            _ => written.starts_with("data:image/").then(|| written.clone()),
        }
    }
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

/// As GitHub makes a heading's anchor.
fn slug(heading: &str) -> String {
    heading
        .trim()
        .to_lowercase()
        .replace(' ', "-")
        .chars()
        .filter(|c| c.is_alphanumeric() || "-_".contains(*c))
        .collect()
}

/// The lines between two of `---` at its start, and the rest.
fn front_matter(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix("---")?.trim_start_matches('\r').strip_prefix('\n')?;
    let (matter, rest) = inner
        .split_once("\n---")
        .filter(|(matter, _)| matter.lines().next().is_some_and(|first| first.contains(':')))?;
    (rest.is_empty() || rest.starts_with(['\r', '\n'])).then_some((matter, rest))
}

fn with_bare_links(text: &str) -> Markup {
    let is_web = |link: &&str| matches!(resolve("", link), Target::Outside);
    html! { @for span in LinkFinder::new().kinds(&[LinkKind::Url]).spans(text) {
     @if let Some(url) = span.kind().map(|_| span.as_str()).filter(is_web) { a href=(url) { (url) } } @else { (span.as_str()) }
    } }
}

/// `folder` is where the text lies.
pub fn render(request: &PageRequest, folder: &str, text: &str) -> Markup {
    with_links(&Links::of(request, folder), text)
}

pub fn with_links(links: &Links, text: &str) -> Markup {
    let (matter, text) = front_matter(text).map_or((None, text), |(matter, rest)| (Some(matter), rest));
    let (mut events, mut safe, until) =
        (TextMergeStream::new(Parser::new_ext(text, OPTIONS)), Vec::new(), Highlighter::deadline());
    // For each link and picture that is open, whether it is written as a link.
    let (mut open, mut heading, mut slugs) = (Vec::new(), None::<(usize, String)>, HashMap::<String, usize>::new());
    while let Some(event) = events.next() {
        if let (Some((_, words)), Event::Text(own) | Event::Code(own)) = (&mut heading, &event) {
            *words += own;
        }
        let event = match event {
            Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
            Event::Text(words) if open.is_empty() && words.contains("://") => {
                Event::Html(with_bare_links(&words).0.into())
            }
            Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
            Event::Start(Tag::CodeBlock(kind)) => {
                let code =
                    String::from_iter(events.by_ref().map_while(|inner| {
                        if let Event::Text(code) = inner { Some(code.into_string()) } else { None }
                    }));
                let language = if let CodeBlockKind::Fenced(info) = &kind {
                    info.split([' ', ',']).next().unwrap_or_default()
                } else {
                    ""
                };
                Event::Html(Highlighter::new(language, until).block(&code).0.into())
            }
            Event::Start(Tag::Heading { .. }) => {
                heading = Some((safe.len(), String::new()));
                event
            }
            Event::End(TagEnd::Heading(level)) if let Some((start, words)) = heading.take() => {
                let before = *slugs.entry(slug(&words)).and_modify(|times| *times += 1).or_default();
                let id = if before == 0 { slug(&words) } else { format!("{}-{before}", slug(&words)) };
                safe[start] = Event::Html(format!("<{level} id=\"{id}\">").into());
                safe.push(Event::Html(
                    html! { a .anchor href={ "#" (id) } aria-label="Link to this heading" {} }.0.into(),
                ));
                event
            }
            Event::Start(Tag::Link { link_type, dest_url, title, id }) => {
                open.push(true);
                Event::Start(Tag::Link {
                    link_type,
                    dest_url: if link_type == LinkType::Email { dest_url } else { links.link(dest_url) },
                    title,
                    id,
                })
            }
            Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
                let shown = links.picture(&dest_url);
                open.push(shown.is_none());
                Event::Start(match shown {
                    Some(dest_url) => Tag::Image { link_type, dest_url, title, id },
                    None => Tag::Link { link_type, dest_url: links.link(dest_url), title, id },
                })
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                Event::End(if open.pop() == Some(true) { TagEnd::Link } else { TagEnd::Image })
            }
            other => other,
        };
        safe.push(event);
    }
    let mut body = String::new();
    pulldown_cmark::html::push_html(&mut body, safe.into_iter());
    // The policy forbids inline styles.
    let body = ["th", "td"]
        .iter()
        .fold(body, |body, cell| body.replace(&format!("<{cell} style=\"text-align: "), &format!("<{cell} class=\"")));
    html! { @if let Some(matter) = matter { div .front-matter { (Highlighter::new("yaml", until).block(matter)) } } (PreEscaped(body)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_has_anchors_footnotes_front_matter_alignment_bare_links_and_inline_pictures() {
        let links = Links { project: "p".into(), folder: "d".into(), query: String::new() };
        for (text, html) in [
            ("# The `Plan`!\n# The plan", r#"<h1 id="the-plan-1">"#),
            ("[x](b.md#top) [y](#top)", r##"<a href="/p/p/files/d/b.md#top">x</a> <a href="#top">"##),
            ("a[^n]\n\n[^n]: note", r##"<a href="#n">1</a>"##),
            ("---\r\ntitle: x\r\n---\r\nbody", "</div><p>body</p>"),
            ("|a|\n|-:|\n|1|", r#"<td class="right">1"#),
            ("see https://a.example/x_y_z.", r#"<a href="https://a.example/x_y_z">"#),
            ("javascript://a.example/%0aalert(1)", "<p>javascript://"),
            (
                "![a](data:image/png;base64,AA==) ![b](data:text/html,x)",
                r##"<img src="data:image/png;base64,AA==" alt="a" /> <a href="#">b</a>"##,
            ),
            ("```py\nif <b>\n```", r#"<span class="keyword">if</span>"#),
        ] {
            let shown = with_links(&links, text).0;
            assert!(shown.contains(html), "{shown}");
        }
    }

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
