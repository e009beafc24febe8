//! Git's packet lines: four hex digits of length, then the data.

use std::io::Read;

use ws_shared::problem::Problem;

pub const FLUSH: &[u8] = b"0000";
const MAX_BAND_BYTES: usize = 65_515;

pub enum Band {
    Data = 1,
    /// Shown to the user, after `remote:`.
    Message = 2,
}

pub fn line(data: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("{:04x}", data.as_ref().len() + 4).as_bytes(), data.as_ref()].concat()
}

pub fn on_band(band: Band, data: &[u8]) -> Vec<u8> {
    let band = [band as u8];
    data.chunks(MAX_BAND_BYTES).flat_map(|piece| line([&band, piece].concat())).collect()
}

/// What opens an advertisement in protocol version 0.
pub fn service_line(name: &str) -> Vec<u8> {
    [&line(format!("# service={name}\n")), FLUSH].concat()
}

pub fn malformed() -> Problem {
    Problem::invalid("the request is not in Git's protocol", "send it with `git push`")
}

/// None for a flush.
pub fn read(input: &mut impl Read) -> Result<Option<String>, Problem> {
    let mut length = [0; 4];
    input.read_exact(&mut length).map_err(|_| malformed())?;
    if length == FLUSH {
        return Ok(None);
    }
    let length = str::from_utf8(&length).ok().and_then(|digits| usize::from_str_radix(digits, 16).ok()?.checked_sub(4));
    let mut data = vec![0; length.ok_or_else(malformed)?];
    input.read_exact(&mut data).map_err(|_| malformed())?;
    Ok(Some(String::from_utf8_lossy(&data).trim_end_matches('\n').to_owned()))
}
