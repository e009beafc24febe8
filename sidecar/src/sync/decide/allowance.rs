//! Which small files a budget pays for.

/// `files` come with their sizes.
pub fn smallest_first<T: Ord>(mut files: Vec<(u64, T)>, mut left: u64) -> Vec<(u64, T)> {
    files.sort_unstable();
    files.retain(|(size, _)| left.checked_sub(*size).map(|rest| left = rest).is_some());
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_goes_to_as_many_files_as_it_can() {
        for (budget, chosen) in [(0, ""), (1, ""), (2, "b"), (6, "bc"), (7, "bcd"), (u64::MAX, "bcda")] {
            let files = vec![(9, 'a'), (3, 'd'), (2, 'c'), (2, 'b')];
            assert_eq!(smallest_first(files, budget).into_iter().map(|(_, name)| name).collect::<String>(), chosen);
        }
    }
}
