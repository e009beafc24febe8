//! An upload in chunks and a collection, one inside the other at every call to the database, and with crashes.

use ws_shared::lfs::pointer::Pointer;

use super::server::{Server, Upkeep};
use crate::harness::noise;

#[derive(Clone, Copy, Debug)]
pub enum Meeting {
    CollectionDuringUpload,
    UploadDuringCollection,
    /// The collection dies, and the upload finds what it left.
    UploadAfterCrash,
}

/// The upload reuses chunks that nothing kept needs, and the collection wants to free. Returns how many orders it tried.
pub fn meet_at_every_step(meeting: Meeting) -> usize {
    let (mut server, old) = (Server::start(), noise(1, 6000));
    let new = [&old[..3000], &noise(2, 1000)].concat();
    for step in 0.. {
        server.new_project();
        server.add_in_chunks(&server.another_replica(), &old);
        let process = server.another_replica();
        match meeting {
            Meeting::CollectionDuringUpload => {
                server.keep_up_during(&process, step, Upkeep::Collect);
                server.add_in_chunks(&process, &new);
            }
            Meeting::UploadDuringCollection => {
                server.add_in_chunks_during(&process, step, &new);
                server.keep_up(&process, Upkeep::Collect);
            }
            Meeting::UploadAfterCrash => {
                process.crash_after(step);
                server.keep_up(&process, Upkeep::Collect);
                server.add_in_chunks(&server.another_replica(), &new);
            }
        }
        if process.steps_so_far() <= step {
            return step;
        }
        // A collection that began after the upload ended may take all of it, but never a part.
        let stored = server.content(Pointer::of_bytes(&new));
        assert!(stored.is_none_or(|stored| stored == new), "{meeting:?} at step {step}");
        (0..2).for_each(|_| server.keep_up(&server.another_replica(), Upkeep::Collect));
        assert_eq!(server.large_bytes(), (0, 0), "{meeting:?} at step {step}");
    }
    unreachable!()
}
