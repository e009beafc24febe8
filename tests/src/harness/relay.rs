use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Of up to 64 KiB each, one way: enough that a delay does not also limit the rate.
const PIECES_IN_FLIGHT: usize = 256;

/// A link to the server that can be made slow, or to fail.
#[derive(Clone)]
pub struct Relay {
    pub url: String,
    pub address: SocketAddr,
    pub faults: Arc<Faults>,
}

#[derive(Default)]
pub struct Faults {
    is_down: AtomicBool,
    /// Requests arrive, and their answers do not.
    pub drops_answers: AtomicBool,
    /// If not 0, a connection is cut once it has carried this many bytes one way.
    pub cuts_after: AtomicU64,
    /// If not 0, a connection that has carried this many bytes one way stands still.
    pub stalls_after: AtomicU64,
    round_trip: Mutex<Duration>,
    /// Bytes a second each way, for all connections together; 0 for no limit.
    rate: AtomicU64,
    /// When each way has carried all that it has taken.
    free_at: [Mutex<Option<Instant>>; 2],
    /// If not 0, all stands still once this many bytes have gone one way.
    stops_at: AtomicU64,
    bytes_up: AtomicU64,
    bytes_down: AtomicU64,
    open: Mutex<Vec<TcpStream>>,
}

impl Relay {
    pub fn to(server: SocketAddr) -> Self {
        let (listener, faults) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Faults>::default());
        let address = listener.local_addr().unwrap();
        let relay = Self { url: format!("http://{address}"), address, faults: faults.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten().filter(|_| !faults.is_down.load(SeqCst)) {
                let Ok(server) = TcpStream::connect(server) else { continue };
                faults.open.lock().push(client.try_clone().unwrap());
                for (from, to, is_answer) in [(&client, &server, false), (&server, &client, true)] {
                    let (from, to, faults) = (from.try_clone().unwrap(), to.try_clone().unwrap(), faults.clone());
                    thread::spawn(move || faults.carry(from, to, is_answer));
                }
            }
        });
        relay
    }

    /// Carried so far, up and down.
    pub fn bytes(&self) -> (u64, u64) {
        (self.faults.bytes_up.load(SeqCst), self.faults.bytes_down.load(SeqCst))
    }

    /// Half of it is added each way, and a new connection pays it once more, for TCP's handshake.
    pub fn set_round_trip(&self, time: Duration) {
        *self.faults.round_trip.lock() = time;
    }

    pub fn set_rate(&self, bytes_per_second: u64) {
        self.faults.rate.store(bytes_per_second, SeqCst);
    }

    /// Of all connections together, since the start.
    pub fn stop_after(&self, bytes: u64) {
        self.faults.stops_at.store(bytes, SeqCst);
    }

    pub fn has_stopped(&self) -> bool {
        self.faults.has_stopped()
    }

    pub fn go_on(&self) {
        self.stop_after(0);
    }

    pub fn set_down(&self, is_down: bool) {
        self.faults.is_down.store(is_down, SeqCst);
        if is_down {
            self.cut();
        }
    }

    /// Ends the connections that are open.
    pub fn cut(&self) {
        self.faults.open.lock().drain(..).for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
    }
}

impl Faults {
    fn has_stopped(&self) -> bool {
        (1..self.bytes_up.load(SeqCst).max(self.bytes_down.load(SeqCst))).contains(&self.stops_at.load(SeqCst))
    }

    fn keep_to_rate(&self, length: usize, is_answer: bool) {
        let Some(nanos) = (length as u64 * 1_000_000_000).checked_div(self.rate.load(SeqCst)) else { return };
        let (mut free_at, now) = (self.free_at[usize::from(is_answer)].lock(), Instant::now());
        let until = free_at.unwrap_or(now).max(now) + Duration::from_nanos(nanos);
        *free_at = Some(until);
        drop(free_at);
        thread::sleep(until - now);
    }

    fn carry(&self, mut from: TcpStream, to: TcpStream, is_answer: bool) {
        let (mut buffer, mut carried) = (vec![0; 64 * 1024], 0);
        let connected = Instant::now() + *self.round_trip.lock();
        let (line, pieces) = mpsc::sync_channel(PIECES_IN_FLIGHT);
        let ends = (from.try_clone().unwrap(), to);
        thread::spawn(move || deliver(pieces, ends));
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            carried += length as u64;
            (if is_answer { &self.bytes_down } else { &self.bytes_up }).fetch_add(length as u64, SeqCst);
            self.keep_to_rate(length, is_answer);
            while (1..carried).contains(&self.stalls_after.load(SeqCst)) || self.has_stopped() {
                thread::sleep(Duration::from_millis(5));
            }
            let is_dropped = is_answer && self.drops_answers.load(SeqCst);
            let due = Instant::now().max(connected) + *self.round_trip.lock() / 2;
            if (1..carried).contains(&self.cuts_after.load(SeqCst))
                || !is_dropped && line.send((due, buffer[..length].to_vec())).is_err()
            {
                break;
            }
        }
    }
}

/// Writes each piece when it is due, and ends the connection after the last.
fn deliver(pieces: mpsc::Receiver<(Instant, Vec<u8>)>, (from, mut to): (TcpStream, TcpStream)) {
    to.set_nodelay(true).ok();
    for (due, piece) in pieces {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if to.write_all(&piece).is_err() {
            break;
        }
    }
    [from, to].iter().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
}
