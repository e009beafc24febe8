//! A value as its cell shows it, but for dates, which are written in one way whatever their format.

use std::collections::HashMap;

use ironcalc::base::number_format::{to_excel_precision, to_excel_precision_str};
use office_oxide::xlsx::DateTimeValue;
use office_oxide::xlsx::date::{is_date_format_id, is_date_format_string};
use ssfmt::{FormatOptions, NumberFormat};

/// All that a spreadsheet keeps of a number.
const DIGITS: usize = 15;
const SIGNS: [char; 4] = ['$', '£', '€', '¥'];

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Number(f64),
    Words(String),
}

enum Style {
    /// None for a code that cannot be read.
    Number(Option<NumberFormat>),
    Date,
    Clock,
    Duration,
}

impl Style {
    fn of(written: &str) -> Self {
        let code = written.to_lowercase();
        let unquoted = String::from_iter(code.split(['"', '[', ']']).step_by(2));
        if ["[h", "[m]", "[mm]", "[s"].iter().any(|elapsed| code.contains(elapsed)) {
            Self::Duration
        } else if !is_date_format_string(&code) {
            Self::Number(NumberFormat::parse(written).ok())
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
    office_oxide::xlsx::numfmt::builtin_format_code(id).unwrap_or(if is_date_format_id(id) { "yyyy-mm-dd" } else { "" })
}

/// By a comma after its last digit.
fn is_scaled(code: &str) -> bool {
    code.split(';').any(|part| part.rsplit_once(['0', '#', '?']).is_some_and(|(_, rest)| rest.starts_with(',')))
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
        match self.styles.entry(code.into()).or_insert_with(|| Style::of(code)) {
            Style::Duration => clock(number),
            Style::Clock => clock(number.fract()),
            Style::Date if (0.0..1.0).contains(&number) && number > 0.0 => clock(number),
            Style::Date => DateTimeValue::from_serial(number, self.counts_from_1904)
                .map_or_else(plain, |date| date.to_iso_string().replace('T', " ").trim_end_matches(" 00:00:00").into()),
            Style::Number(format) => {
                // 9.075 is stored as a little less, and is still shown as 9.08. The library would cut a whole number
                // that a code shows in thousands.
                let is_rounded = number.fract() != 0.0 || is_scaled(code);
                let exact = to_excel_precision(number, DIGITS);
                let nudged = exact * (1.0 + 2.0 * f64::EPSILON * f64::from(is_rounded));
                let formatted = |number| format.as_ref()?.try_format(number, &FormatOptions::default()).ok();
                let hides_nudge = |shown: &String| shown.matches(|c: char| c.is_ascii_digit()).count() <= DIGITS;
                let shown = formatted(nudged).filter(hides_nudge).or_else(|| formatted(exact));
                // A format may pad a currency's sign away from its number, or show nothing at all.
                let shown = shown.map(|shown| String::from_iter(shown.split_inclusive(SIGNS).map(str::trim_start)));
                shown.filter(|shown| !shown.trim().is_empty() || number == 0.0).unwrap_or_else(plain)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_rounded_as_excel_rounds_it_and_a_date_has_one_form() {
        for (number, code, shown) in [
            (232.5, "$#,##0", "$233"),
            (1_999_999.0, "$#,##0,,\"M\"", "$2M"),
            (1500.0, "#,##0,", "2"),
            (910_713.393_716_667, "0.0000000000", "910713.3937166670"),
            (1.25, "0.0", "1.3"),
            (9.075, "0.00", "9.08"),
            (0.0625, "0.0%", "6.3%"),
            (-1234.5, "#,##0.00;(#,##0.00)", "(1,234.50)"),
            (0.1 + 0.2, "General", "0.3"),
            (46085.0, "dd/mm/yy", "2026-03-04"),
            (46085.5, "d mmm h:mm", "2026-03-04 12:00:00"),
            (1.5, "[h]:mm", "36:00:00"),
        ] {
            assert_eq!(Formats::new(false).show(&Value::Number(number), code), shown);
        }
    }
}
