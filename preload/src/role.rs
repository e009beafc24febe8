//! What the library is to a program, going by its command line.

/// Ours see the disk as it is. `touch` opens a file only to set its times.
const LEFT_ALONE: [&[u8]; 4] = [b"ws-sidecar", b"wsctl", b"wsd", b"touch"];
const GREPS: [&[u8]; 3] = [b"grep", b"egrep", b"fgrep"];
const OTHER_SEARCHERS: [&[u8]; 3] = [b"rg", b"ag", b"ugrep"];
/// Of Git itself, each with a value in the next argument.
const GIT_OPTIONS: [&[u8]; 6] = [b"-C", b"-c", b"--git-dir", b"--work-tree", b"--namespace", b"--config-env"];

/// Of large files in which no search would find text. Documents have theirs in `_workspace/text`.
const NOT_TEXT: &str = "7z arrow avi avif avro bmp bz2 dll docx duckdb dylib epub exe feather flac gguf gif gz h5 hdf5 \
    heic ico jar joblib jpeg jpg m4a mkv mov mp3 mp4 npy npz odp ods odt ogg onnx orc otf parquet pdf pickle pkl png ppt \
    pptx psd pyc rar safetensors sqlite sqlite3 tgz tif tiff ttf wasm wav webm webp whl woff woff2 xls xlsb xlsm xlsx xz \
    zip zst";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    LeftAlone,
    /// It gets the content of all that it opens.
    Reader,
    /// It searches text.
    Searcher,
    /// The same, but it was told to walk, as in `grep -r word *`.
    Walker,
    GitGrep,
    GitStatus,
}

impl Role {
    pub const ALL: [Self; 6] =
        [Self::LeftAlone, Self::Reader, Self::Searcher, Self::Walker, Self::GitGrep, Self::GitStatus];

    /// `arguments` come after the program's name, and are asked for only if they matter.
    pub fn of<'a, I: Iterator<Item = &'a [u8]>>(program: &[u8], arguments: impl FnOnce() -> I) -> Self {
        match program {
            _ if LEFT_ALONE.contains(&program) => Self::LeftAlone,
            _ if OTHER_SEARCHERS.contains(&program) => Self::Searcher,
            _ if GREPS.contains(&program) => {
                if arguments().take_while(|one| *one != b"--").any(is_recursive_flag) {
                    Self::Walker
                } else {
                    Self::Searcher
                }
            }
            b"git" => match git_command(arguments()) {
                Some(b"status") => Self::GitStatus,
                Some(b"grep") => Self::GitGrep,
                _ => Self::Reader,
            },
            _ => Self::Reader,
        }
    }

    pub fn searches(self) -> bool {
        !matches!(self, Self::LeftAlone | Self::Reader)
    }

    /// Whether the program was given the file that it opens as `path`, from its working directory.
    pub fn is_named<'a>(self, path: &[u8], mut arguments: impl Iterator<Item = &'a [u8]>) -> bool {
        match self {
            Self::GitStatus => false,
            // Git goes to the top of its tree first. Its first operand is what it looks for.
            Self::GitGrep => {
                let is_operand = |one: &&[u8]| !one.starts_with(b"-") || matches!(one, [_, b'e' | b'f', _, ..]);
                let operands = arguments.skip_while(|one| *one != b"grep").filter(is_operand);
                let is_end =
                    |one: &[u8]| path.strip_suffix(one).is_some_and(|top| top.is_empty() || top.ends_with(b"/"));
                operands.skip(2).any(|one| is_end(one.strip_prefix(b"./").unwrap_or(one)))
            }
            // It may be attached to the flag for a file of patterns.
            _ => arguments.any(|one| matches!(one.strip_suffix(path), Some([] | b"--file=" | [b'-', .., b'f']))),
        }
    }
}

fn is_recursive_flag(argument: &[u8]) -> bool {
    match argument {
        [b'-', b'-', name @ ..] => name.ends_with(b"recursive"),
        // The letters after one that takes a value are that value.
        [b'-', letters @ ..] => {
            letters.iter().take_while(|one| !b"efmABCdD".contains(one)).any(|one| b"rR".contains(one))
        }
        _ => false,
    }
}

fn git_command<'a>(mut arguments: impl Iterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
    loop {
        match arguments.next()? {
            option if GIT_OPTIONS.contains(&option) => _ = arguments.next(),
            [b'-', ..] => {}
            command => return Some(command),
        }
    }
}

/// A pointer does not tell, so the name must.
pub fn may_be_text(path: &[u8]) -> bool {
    let extension = path.rsplit(|byte| *byte == b'.').next().filter(|extension| extension.len() < path.len());
    extension.is_none_or(|extension| !NOT_TEXT.split(' ').any(|known| known.as_bytes().eq_ignore_ascii_case(extension)))
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    fn split(line: &str) -> (Role, impl Iterator<Item = &[u8]>) {
        let arguments = || line.split(' ').skip(1).map(str::as_bytes);
        (Role::of(line.split(' ').next().unwrap().as_bytes(), arguments), arguments())
    }

    #[test]
    fn only_the_listed_searchers_are_spared() {
        for (line, role) in [
            ("wsctl sync", LeftAlone),
            ("tar -cr a.tar .", Reader),
            ("rg word", Searcher),
            ("grep word a.csv", Searcher),
            ("grep -error a.csv", Searcher),
            ("grep -- -r a.csv", Searcher),
            ("grep -inR word .", Walker),
            ("egrep word --dereference-recursive", Walker),
            ("git -C status --no-pager status -s", GitStatus),
            ("git -c a=b grep word", GitGrep),
            ("git add status", Reader),
            ("git -C status", Reader),
        ] {
            assert_eq!(split(line).0, role, "{line}");
        }
        assert!(Role::ALL.iter().enumerate().all(|(number, role)| *role as usize == number));
    }

    #[test]
    fn a_file_is_named_if_it_is_an_operand() {
        for (line, path, is_named) in [
            ("rg word data/a.csv", "data/a.csv", true),
            ("rg a.csv", "./a.csv", false),
            ("rg word data", "data/a.csv", false),
            ("git grep -n word -- ./a.csv", "data/a.csv", true),
            ("git grep word a.csv", "data.a.csv", false),
            ("grep -r --file=a.csv .", "a.csv", true),
            ("grep -rFfa.csv .", "a.csv", true),
            ("grep -r --include=a.csv word", "a.csv", false),
            ("git grep -eword a.csv", "a.csv", true),
            ("git grep a.csv", "a.csv", false),
            ("git status a.csv", "a.csv", false),
        ] {
            let (role, arguments) = split(line);
            assert_eq!(role.is_named(path.as_bytes(), arguments), is_named, "{line}");
        }
    }

    #[test]
    fn a_file_may_be_text_unless_its_name_says_otherwise() {
        let paths = ["a.csv", "dump", "zip", "a.zip/log", "a.PNG", "a.tar.gz", "report.pdf"];
        assert_eq!(paths.map(|path| may_be_text(path.as_bytes())), [true, true, true, true, false, false, false]);
    }
}
