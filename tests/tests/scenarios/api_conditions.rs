//! ETags, `If-Match` and `If-None-Match`.

use std::thread::scope;

use ws_tests::harness::*;

pub struct Api<'a> {
    world: &'a World,
    pub authorization: String,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub etag: String,
    pub body: String,
}

impl<'a> Api<'a> {
    pub fn of(world: &'a World) -> Self {
        let token = std::fs::read_to_string(world.data().join("admin.token")).unwrap();
        Self { world, authorization: format!("Bearer {}", token.trim()) }
    }

    /// The route is from `/api/v1/projects/`.
    #[track_caller]
    pub fn send(&self, method_and_route: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let headers = [headers, &[("authorization", &self.authorization)]].concat();
        let request = method_and_route.replacen(' ', " /api/v1/projects/", 1);
        let whole = http_send(self.world.address, &request, &headers, body);
        let (head, body) = whole.split_once("\r\n\r\n").expect("the request gets an answer");
        let etag = head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap_or_default().into();
        Answer { status: head[9..12].parse().unwrap(), etag, body: body.into() }
    }
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16, words: &str) -> Self {
        assert!(self.status == status && self.body.contains(words), "expected {status} and {words:?}, got {self:?}");
        self
    }
}

#[test]
fn a_write_or_read_whose_condition_fails_does_nothing() {
    let world = World::start();
    let api = Api::of(&world);
    for (path, [old, new]) in [("a.md", ["old", "new"]), ("a.bin", ["old\0", "new\0"])] {
        let send = |method, header, value: &str, body| {
            api.send(&format!("{method} demo/files/{path}"), &[(header, value)], body)
        };
        send("PUT", "if-match", "*", old).is(412, "precondition-failed");
        let first = send("PUT", "if-none-match", "*", old).is(200, "").etag;
        send("PUT", "if-none-match", "*", new).is(412, "already exists");
        assert_eq!(send("GET", "if-match", &first, "").is(200, old).etag, first);
        let unchanged = send("GET", "if-none-match", &format!("W/{first}"), "").is(304, "");
        assert!(unchanged.body.is_empty() && unchanged.etag == first);

        api.send("PUT demo/files/other.md", &[], path).is(200, "");
        send("PUT", "if-match", first.trim_matches('"'), new).is(422, "with its quotes");
        let second = send("PUT", "if-match", &first, new).is(200, "").etag;
        for method in ["PUT", "DELETE", "GET"] {
            send(method, "if-match", &first, "").is(412, "not the version that If-Match names");
        }
        assert_eq!(send("GET", "if-none-match", &first, "").is(200, new).etag, second);
        send("DELETE", "if-match", &second, "").is(200, "");
        send("GET", "if-match", &second, "").is(404, "");
    }
    assert_eq!(world.change(), 8);

    api.send("PUT demo/files/lines.md", &[], "1\n2\n3\n4\n5\n").is(200, "");
    api.send("PUT demo/files/lines.md", &[], "one\n2\n3\n4\n5\n").is(200, "");
    let merged = api.send("PUT demo/files/lines.md?base=9", &[], "1\n2\n3\n4\nfive\n").is(200, "");
    assert_eq!(merged.etag, "", "the caller has not seen what the merge made");
}

#[test]
fn no_other_write_ignores_a_condition() {
    let world = World::start();
    let api = Api::of(&world);
    api.send("PUT new", &[("if-none-match", "*")], "").is(201, "");
    api.send("PUT new", &[("if-none-match", "*")], "").is(412, "already exists");
    for route in ["PUT new", "PATCH new", "DELETE new", "POST demo/changes", "POST demo/revert"] {
        api.send(route, &[("if-match", r#""a""#)], "").is(422, "does not take the header if-match");
    }
    api.send("GET new", &[("if-none-match", r#""a""#)], "").is(200, "");
}

#[test]
fn of_writers_that_race_one_meets_a_condition_and_all_succeed_without_one() {
    let world = World::start();
    let api = &Api::of(&world);
    let race = |round: &str, headers: &[(&str, &str)]| {
        let write = |writer| api.send("PUT demo/files/a.md", headers, &format!("{round} by {writer}"));
        let mut answers = scope(|scope| {
            let writers: Vec<_> = (0..6).map(|writer| scope.spawn(move || write(writer))).collect();
            Vec::from_iter(writers.into_iter().map(|writer| writer.join().unwrap()))
        });
        answers.sort_by_key(|answer| answer.status);
        (Vec::from_iter(answers.iter().map(|answer| answer.status)), answers.remove(0).etag)
    };
    let mut condition = ("if-none-match", "*".to_owned());
    for round in 0..5 {
        let (statuses, etag) = race(&round.to_string(), &[(condition.0, &condition.1)]);
        assert_eq!(statuses, [200, 412, 412, 412, 412, 412]);
        condition = ("if-match", etag);
    }
    assert_eq!(world.change(), 5);
    assert_eq!(race("last", &[]).0, [200; 6]);
}
