//! One side sorts a large file, and the other appends a line. That diff is past the bound on its work.

use ws_tests::harness::*;

const NOT_SHOWN: &str = "The differences are not shown";

/// Its rows as they were, sorted, and with one more.
fn table(rows: usize) -> [String; 3] {
    let mut lines: Vec<_> = (0..rows).map(|row| format!("{},x\n", row * 7919 % rows)).collect();
    let base = lines.concat();
    lines.sort();
    [base.clone(), lines.concat(), base + "new,row\n"]
}

#[test]
fn in_two_folders_it_gives_a_conflict_copy_and_the_rest_is_saved() {
    let (world, [base, sorted, longer]) = (World::start(), table(700_000));
    let (ana, ben) = world.pair(&[("rows.csv", base.as_bytes())]);
    ben.ctl(&["hydrate", "rows.csv"]).ok();
    ben.write("rows.csv", &longer);
    ben.write("notes.md", "unrelated");
    ana.save("rows.csv", &sorted);
    // On a busy machine, a test build may need more than the default minute to reach the bound.
    ben.ctl(&["sync", "--timeout", "5m"]).ok();
    ana.sync();
    let names = ana.names();
    assert!(names.len() == 3 && ana.read("notes.md") == "unrelated", "{names:?}");
    let copy = names.iter().find(|name| name.contains("conflict")).unwrap();
    ana.ctl(&["hydrate", copy]).ok();
    assert!(ana.read("rows.csv") == sorted && ana.read(copy) == longer);
}

#[test]
fn through_the_api_it_is_a_conflict_and_its_diff_is_not_shown() {
    let (world, [base, sorted, longer]) = (World::start(), table(700_000));
    let bearer = format!("Bearer {}", world.token("ana", &[]));
    let send = |method: &str, route: &str, body: &str| {
        let route = format!("{method} /api/v1/projects/demo/{route}");
        http_send(world.address, &route, &[("authorization", &bearer)], body)
    };
    for text in [base, sorted] {
        assert!(send("PUT", "files/rows.csv", &text).contains("200 OK"));
    }
    let refusal = send("PUT", "files/rows.csv?base=1", &longer);
    assert!(refusal.contains("409 Conflict") && world.change() == 2, "{refusal}");
    let diff = send("GET", "diff?from=1", "");
    assert!(diff.contains(&format!("Files a/rows.csv and b/rows.csv differ\n{NOT_SHOWN}")), "{diff:.500}");
}

#[test]
fn the_web_page_says_that_it_does_not_show_the_differences() {
    let (world, [base, sorted, longer]) = (World::start(), table(60_000));
    let (ana, ben) = world.pair(&[("rows.csv", base.as_bytes())]);
    ben.write("rows.csv", longer);
    ana.save("rows.csv", sorted);
    ben.sync();
    let visitor = Visitor::signed_in(&world, &world.token("cleo", &[]));
    visitor.get("/p/demo/changes/2").is(200, &[NOT_SHOWN]);
    visitor.get("/p/demo/conflicts").is(200, &[NOT_SHOWN, "Keep this one"]);
}

#[test]
fn two_who_sort_it_alike_have_no_conflict() {
    let (world, [base, sorted, _]) = (World::start(), table(60_000));
    let (ana, ben) = world.pair(&[("rows.csv", base.as_bytes())]);
    ben.write("rows.csv", &sorted);
    ana.save("rows.csv", &sorted);
    converge(&[&ana, &ben]);
    assert!(ben.names() == ["rows.csv"] && ben.read("rows.csv") == sorted);
}
