//! Text line by line, with its syntax in colour.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use maud::{Markup, html};
use syntect::easy::ScopeRegionIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

const MAX_LINES: usize = 10_000;
/// After this long, and from a longer line on, the rest stays plain.
const PATIENCE: Duration = Duration::from_millis(500);
const MAX_LINE_BYTES: usize = 2000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);
/// The first that a scope starts with gives its class.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let all = [
        ("comment", "remark"),
        ("string", "string"),
        ("constant", "constant"),
        ("keyword.operator", ""),
        ("keyword", "keyword"),
        ("storage", "keyword"),
        ("entity", "entity"),
        ("support.function", "entity"),
        ("markup.heading", "entity"),
    ];
    all.into_iter().filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class))).collect()
});

pub struct Highlighter {
    state: Option<(ParseState, ScopeStack)>,
    until: Instant,
}

impl Highlighter {
    /// `language` is a name or an extension.
    pub fn new(language: &str, until: Instant) -> Self {
        let language = language.to_lowercase();
        // The syntaxes that come with the library lack these.
        let alike = match language.as_str() {
            "ts" | "tsx" | "jsx" | "mjs" | "typescript" => "js",
            "jsonl" | "ipynb" => "json",
            "toml" | "ini" => "properties",
            "shell" | "console" => "sh",
            other => other,
        };
        let syntax = SYNTAXES.find_syntax_by_token(alike).filter(|_| !alike.is_empty() && alike != "txt");
        Self { state: syntax.map(|syntax| (ParseState::new(syntax), ScopeStack::new())), until }
    }

    pub fn deadline() -> Instant {
        LazyLock::force(&SYNTAXES);
        Instant::now() + PATIENCE
    }

    pub fn line(&mut self, line: &str) -> Markup {
        let coloured = self.state.as_mut().filter(|_| line.len() <= MAX_LINE_BYTES && Instant::now() < self.until).and_then(|(state, scopes)| {
            let (steps, mut parts) = (state.parse_line(line, &SYNTAXES).ok()?, Vec::<(&str, String)>::new());
            for (words, step) in ScopeRegionIterator::new(&steps, line) {
                scopes.apply(step).ok()?;
                let class = scopes.as_slice().iter().rev().find_map(|own| CLASSES.iter().find(|(start, _)| start.is_prefix_of(*own)));
                match (parts.last_mut(), class.map_or("", |(_, class)| *class)) {
                    (Some((last, all)), class) if *last == class => *all += words,
                    (_, class) => parts.push((class, words.into())),
                }
            }
            Some(html! { @for (class, words) in parts { @if class.is_empty() { (words) } @else { span .(class) { (words) } } } })
        });
        coloured.unwrap_or_else(|| {
            self.state = None;
            html! { (line) }
        })
    }

    pub fn block(mut self, text: &str) -> Markup {
        html! { pre tabindex="0" { code { @for line in text.lines() { (self.line(line)) "\n" } } } }
    }
}

/// Also returns whether it shows all lines.
pub fn numbered(text: &str, language: &str) -> (Markup, bool) {
    let mut highlighter = Highlighter::new(language, Highlighter::deadline());
    let lines = html! { div .panel.scrolls tabindex="0" { table .code {
     @for (number, line) in (1..=MAX_LINES).zip(text.lines()) { tr id={ "L" (number) } { td .number { (number) } td { (highlighter.line(line)) } } }
    } } };
    (lines, text.lines().nth(MAX_LINES).is_none())
}
