//! A value as its cell shows it, but for dates, which are written in one way whatever their format.

use std::collections::HashMap;

use ironcalc::base::number_format::{format_number, to_excel_precision_str};
use office_oxide::xlsx::DateTimeValue;
use office_oxide::xlsx::date::{is_date_format_id, is_date_format_string};
use office_oxide::xlsx::numfmt::builtin_format_code;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(f64),
    Words(String),
}

#[derive(Clone, Copy)]
enum Style {
    Number,
    Date,
    Clock,
    Duration,
}

impl Style {
    fn of(code: &str) -> Self {
        let code = code.to_lowercase();
        let unquoted = String::from_iter(code.split(['"', '[', ']']).step_by(2));
        if ["[h", "[m]", "[mm]", "[s"].iter().any(|elapsed| code.contains(elapsed)) {
            Self::Duration
        } else if !is_date_format_string(&code) {
            Self::Number
        } else if unquoted.contains(['y', 'd']) || !unquoted.contains(['h', 's']) {
            Self::Date
        } else {
            Self::Clock
        }
    }
}

pub struct Formats {
    counts_from_1904: bool,
    styles: HashMap<String, Style>,
}

/// Some formats of dates have no fixed code, as theirs depends on the language.
pub fn built_in_code(id: u32) -> &'static str {
    builtin_format_code(id).unwrap_or(if is_date_format_id(id) { "yyyy-mm-dd" } else { "" })
}

fn clock(days: f64) -> String {
    let seconds = (days.abs() * 86_400.0).round() as u64;
    format!("{}{:02}:{:02}:{:02}", if days < 0.0 { "-" } else { "" }, seconds / 3600, seconds / 60 % 60, seconds % 60)
}

impl Formats {
    pub fn new(counts_from_1904: bool) -> Self {
        Self { counts_from_1904, styles: HashMap::new() }
    }

    /// `code` is Excel's, such as `#,##0.00`.
    pub fn show(&mut self, value: &Value, code: &str) -> String {
        let number = match value {
            Value::Number(number) => *number,
            Value::Words(words) => return words.clone(),
        };
        let plain = || to_excel_precision_str(number);
        if matches!(code, "" | "General" | "GENERAL" | "@") {
            return plain();
        }
        match *self.styles.entry(code.into()).or_insert_with(|| Style::of(code)) {
            Style::Duration => clock(number),
            Style::Clock => clock(number.fract()),
            Style::Date if (0.0..1.0).contains(&number) && number > 0.0 => clock(number),
            Style::Date => DateTimeValue::from_serial(number, self.counts_from_1904)
                .map_or_else(plain, |date| date.to_iso_string().replace('T', " ").trim_end_matches(" 00:00:00").into()),
            // The engine has no fractions, and would round them to whole numbers.
            Style::Number if code.contains("?/") || code.contains("#/") => plain(),
            Style::Number => {
                let formatted = format_number(number, code, "en");
                if formatted.error.is_some() { plain() } else { formatted.text }
            }
        }
    }
}
