//! Finding things in a folder. It runs in the sidecar, whose reading does not count as the agent's, and which knows
//! what changed and what is ignored.

mod browse;
mod corpus;

use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use ws_search::{Found, Hit, Index, Question};
use ws_shared::problem::Problem;

pub use corpus::Corpus;

const GREP_TIME: Duration = Duration::from_secs(30);

/// Each only reads. Paths are from the folder's root, and the empty one is the root.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Look {
    Search {
        query: String,
        limit: usize,
        within: String,
    },
    List {
        folder: String,
    },
    Manifest {
        within: String,
    },
    Grep {
        pattern: String,
        within: String,
        /// The longest that it may take.
        #[serde(default)]
        time: Option<Duration>,
    },
    Read {
        path: String,
        line: Option<usize>,
        page: Option<u32>,
    },
    /// Where a file has these words, whatever the spaces between them.
    Locate {
        path: String,
        quote: String,
    },
}

/// The index is opened by the first search.
#[derive(Default)]
pub struct Searcher(Mutex<Option<Index>>);

impl Searcher {
    pub fn look(&self, corpus: &Corpus, look: Look) -> Result<Value, Problem> {
        Ok(match look {
            Look::Search { query, limit, within } => {
                let hits = self.search(corpus, &Question::new(&query)?, limit, corpus.scope(&within)?)?;
                json!(Found { hits, without_text: corpus.without_text() })
            }
            Look::List { folder } => json!(browse::list(corpus, corpus.scope(&folder)?)),
            Look::Manifest { within } => json!(browse::manifest(corpus, corpus.scope(&within)?)),
            Look::Grep { pattern, within, time } => {
                json!(browse::grep(corpus, &pattern, corpus.scope(&within)?, time.unwrap_or(GREP_TIME))?)
            }
            Look::Read { path, line, page } => json!(browse::read(corpus, &path, line, page)?),
            Look::Locate { path, quote } => json!(browse::locate(corpus, &path, &quote)?),
        })
    }

    fn search(&self, corpus: &Corpus, question: &Question, limit: usize, within: &str) -> Result<Vec<Hit>, Problem> {
        let mut open = self.0.lock();
        let mut attempt = |is_anew| -> anyhow::Result<_> {
            let folder = corpus.folder().private_folder("search")?;
            let mut index = open.take().map_or_else(|| Index::open(&folder, is_anew), Ok)?;
            index.update(corpus)?;
            let hits = index.search(corpus, question, limit, within)?;
            *open = Some(index);
            Ok(hits)
        };
        // Whatever is wrong with the index, the files can give it again.
        attempt(false).or_else(|_| attempt(true)).map_err(|error| {
            Problem::failed(
                format!("cannot keep the search index in .ws: {error:#}"),
                "check that the folder's disk has space",
            )
        })
    }
}
