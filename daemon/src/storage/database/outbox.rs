//! Reading any number of changes in order, in bounded memory.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use prost::Message;
use ws_shared::proto::Change;

use super::{PAGE, Records};

/// A batch fits into one message, with room to spare.
const BATCH_BYTES: usize = 1 << 20;
/// A change may take hundreds of kilobytes, so pages are long only while the changes prove to be small.
const SHORTEST_PAGE: u64 = 16;

pub struct OutboxReader<'a> {
    records: &'a Records,
    project_id: &'a str,
    /// The last change that was read from the database.
    read: u64,
    through: u64,
    page_length: u64,
    unsent: VecDeque<Change>,
}

impl Records {
    /// The changes in `after + 1..=through`.
    pub fn outbox<'a>(&'a self, project_id: &'a str, after: u64, through: u64) -> OutboxReader<'a> {
        OutboxReader {
            records: self,
            project_id,
            read: after,
            through,
            page_length: SHORTEST_PAGE,
            unsent: VecDeque::new(),
        }
    }
}

impl OutboxReader<'_> {
    pub fn is_done(&self) -> bool {
        self.unsent.is_empty() && self.read >= self.through
    }

    /// Oldest first; empty only at the end.
    pub async fn next_batch(&mut self) -> Result<Vec<Change>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while !self.is_done() {
            if self.unsent.is_empty() {
                self.read_page().await?;
            }
            bytes += self.unsent.front().map_or(0, Message::encoded_len);
            if bytes > BATCH_BYTES && !batch.is_empty() {
                break;
            }
            batch.extend(self.unsent.pop_front());
        }
        Ok(batch)
    }

    async fn read_page(&mut self) -> Result<()> {
        let last = self.through.min(self.read + self.page_length);
        let page = self.records.changes_after(self.project_id, self.read, last).await?;
        ensure!(!page.is_empty(), "the outbox ends before the head");
        let mean_bytes = page.iter().map(Message::encoded_len).sum::<usize>().div_ceil(page.len()).max(1);
        self.page_length = ((BATCH_BYTES / mean_bytes).min(PAGE) as u64).max(SHORTEST_PAGE);
        self.read = page.last().map_or(self.read, |last| last.number);
        self.unsent = page.into();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn large_changes_come_in_order_with_few_of_them_in_memory() {
        let folder = tempfile::tempdir().unwrap();
        let records = Records::connect(&format!("sqlite:{}/test.db", folder.path().display())).await.unwrap();
        let change = |number| Change { number, message: "x".repeat(100_000), ..Change::default() };
        records.add_changes("id", &Vec::from_iter((1..=100).map(change))).await.unwrap();
        let (mut outbox, mut numbers) = (records.outbox("id", 3, 99), Vec::new());
        while !outbox.is_done() {
            let batch = outbox.next_batch().await.unwrap();
            assert!(batch.len() <= 10 && outbox.unsent.len() <= 16, "{} and {}", batch.len(), outbox.unsent.len());
            numbers.extend(batch.iter().map(|change| change.number));
        }
        assert_eq!(numbers, Vec::from_iter(4..=99));
        assert!(records.outbox("id", 99, 101).next_batch().await.is_err());
    }
}
