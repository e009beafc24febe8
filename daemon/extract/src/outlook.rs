//! A mail as Outlook saves it: a compound file with a stream for each property. The numbers are those of [MS-OXPROPS].

use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use cfb::CompoundFile;
use encoding_rs::{Encoding, UTF_8, UTF_16LE, WINDOWS_1252};

use crate::mail::{listed, read_eml, write_headers};
use crate::package::number;
use crate::text::Text;
use crate::{Options, Refusal, attachments, html, word};

const CLASS: u16 = 0x001a;
const SUBJECT: u16 = 0x0037;
const SENT: u16 = 0x0039;
const RECIPIENT_KIND: u16 = 0x0c15;
const SENDER: u16 = 0x0c1a;
const SENDER_ADDRESSES: [u16; 2] = [0x5d01, 0x0c1f];
const BODY: u16 = 0x1000;
const RTF_BODY: u16 = 0x1009;
const HTML_BODY: u16 = 0x1013;
const NAME: u16 = 0x3001;
const ADDRESSES: [u16; 2] = [0x39fe, 0x3003];
const CONTENT: u16 = 0x3701;
const FILE_NAMES: [u16; 3] = [0x3707, 0x3704, NAME];
const MEDIA_TYPE: u16 = 0x370e;
const INTERNET_CODE_PAGE: u16 = 0x3fde;
const CODE_PAGE: u16 = 0x3ffd;
/// Before the list of numbers: of the whole file, of a mail inside it, and of a recipient.
const HEADER_BYTES: [usize; 3] = [32, 24, 8];
/// Seconds from 1601, where its times start, to 1970.
const EPOCH: u64 = 11_644_473_600;

struct Reader<'a>(CompoundFile<Cursor<&'a [u8]>>);

pub fn read(bytes: &[u8], options: &Options, text: &mut Text) -> Result<(), Refusal> {
    Reader(CompoundFile::open(Cursor::new(bytes)).map_err(Refusal::damaged)?).mail(
        Path::new("/"),
        HEADER_BYTES[0],
        options,
        text,
    )
}

impl Reader<'_> {
    fn stream(&mut self, path: PathBuf) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.0.open_stream(path).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes)
    }

    fn bytes(&mut self, owner: &Path, property: u16, kind: &str) -> Option<Vec<u8>> {
        self.stream(owner.join(format!("__substg1.0_{property:04X}{kind}")))
    }

    /// The first of the properties that it has.
    fn string(&mut self, owner: &Path, properties: &[u16], narrow: &'static Encoding) -> String {
        let mut found =
            properties.iter().flat_map(|property| [(*property, "001F", UTF_16LE), (*property, "001E", narrow)]);
        let decoded = found.find_map(|(property, kind, encoding)| {
            Some(encoding.decode(&self.bytes(owner, property, kind)?).0.replace('\0', ""))
                .filter(|words| !words.is_empty())
        });
        decoded.unwrap_or_default()
    }

    fn value<const N: usize>(&mut self, owner: &Path, header: usize, property: u16) -> Option<usize> {
        let all = self.stream(owner.join("__properties_version1.0"))?;
        number::<N>(all.get(header..)?.chunks_exact(16).find(|one| number::<2>(one, 2) == Some(property.into()))?, 8)
    }

    fn parts(&self, owner: &Path, kind: &str) -> Vec<PathBuf> {
        let all = self.0.read_storage(owner).into_iter().flatten();
        all.filter(|entry| entry.name().starts_with(kind)).map(|entry| entry.path().to_owned()).collect()
    }

    fn mail(&mut self, own: &Path, header: usize, options: &Options, text: &mut Text) -> Result<(), Refusal> {
        let [stated, internet] = [CODE_PAGE, INTERNET_CODE_PAGE].map(|property| {
            codepage::to_encoding_no_replacement(self.value::<4>(own, header, property)?.try_into().ok()?)
        });
        // Only the HTML is ever in UTF-8.
        let narrow = stated.or(internet.filter(|encoding| *encoding != UTF_8)).unwrap_or(WINDOWS_1252);
        let mut people = [(); 4].map(|()| Vec::new());
        people[0].push((self.string(own, &[SENDER], narrow), self.string(own, &SENDER_ADDRESSES, narrow)));
        for one in self.parts(own, "__recip_") {
            let kind = self.value::<1>(&one, HEADER_BYTES[2], RECIPIENT_KIND).unwrap_or(1).clamp(1, 3);
            people[kind].push((self.string(&one, &[NAME], narrow), self.string(&one, &ADDRESSES, narrow)));
        }
        // Exchange's own addresses are paths in its directory.
        let people = people
            .map(|all| listed(all.iter().map(|(name, to)| (name.as_str(), if to.starts_with('/') { "" } else { to }))));
        let seconds =
            self.value::<8>(own, header, SENT).and_then(|ticks| (ticks as u64 / 10_000_000).checked_sub(EPOCH));
        let date = seconds
            .filter(|seconds| *seconds < EPOCH)
            .map(|seconds| humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(seconds)).to_string());
        write_headers(people, date.unwrap_or_default(), &self.string(own, &[SUBJECT], narrow), text);
        let class = self.string(own, &[CLASS], narrow);
        if ["IPM.Contact", "IPM.Appointment", "IPM.Schedule", "IPM.Task"].iter().any(|other| class.starts_with(other)) {
            text.lacks("left out: the fields of a contact, an appointment or a task".into());
        }

        let (plain, page) = (self.string(own, &[BODY], narrow), self.bytes(own, HTML_BODY, "0102"));
        let page = page.map_or_else(
            || self.string(own, &[HTML_BODY], narrow),
            |page| internet.unwrap_or(narrow).decode(&page).0.into(),
        );
        if !plain.trim().is_empty() {
            text.lines(&plain);
        } else if !page.is_empty() {
            html::write(&page, text);
        } else if let Some(packed) = self.bytes(own, RTF_BODY, "0102") {
            let (rich, title) =
                (compressed_rtf::decompress_rtf(&packed).map_err(Refusal::damaged)?, std::mem::take(&mut text.title));
            word::read(anydoc::Format::Rtf, rich.as_bytes(), text)?;
            text.title = title;
        }
        for one in self.parts(own, "__attach_") {
            let (name, inner) =
                (self.string(&one, &FILE_NAMES, narrow), one.join(format!("__substg1.0_{CONTENT:04X}000D")));
            match self.bytes(&one, CONTENT, "0102") {
                // A signed mail has its whole body and its files in one attachment.
                Some(content) if self.string(&one, &[MEDIA_TYPE], narrow).starts_with("multipart/") => {
                    attachments::enclose(&name, text, |text| read_eml(&content, options, text))?;
                }
                Some(content) => attachments::read(&name, &content, options, text)?,
                None if self.0.exists(inner.join("__properties_version1.0")) => {
                    attachments::enclose(&name, text, |text| self.mail(&inner, HEADER_BYTES[1], options, text))?;
                }
                None => attachments::enclose(&name, text, |_| Err(Refusal::Unknown))?,
            }
        }
        Ok(())
    }
}
