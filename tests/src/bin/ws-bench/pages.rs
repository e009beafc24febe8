//! The web page on a large folder and a long timeline.

use ws_tests::harness::{Visitor, World};

use crate::gauges::{median, timed};

const PEOPLE: usize = 10;

fn measure(visitor: &Visitor, routes: &[(&str, &str)]) {
    for (route, words) in routes {
        let load = || timed(|| _ = visitor.get(route).is(200, &[words]));
        println!("{route}: first {:.0?}, then {:.0?}", load(), median(11, |_| load()));
    }
}

pub fn run(size: usize) {
    let world = World::start();
    let ana = world.join_manual("ana");
    (0..size).for_each(|number| ana.write(&format!("all/invoice-{number}.md"), number.to_string()));
    ana.ctl(&["sync", "--timeout", "10m"]).ok();
    let folder = ["", "?sort=changed", "?sort=size"].map(|query| format!("/p/demo/files/all{query}"));
    let routes = Vec::from_iter(folder.iter().map(|route| (route.as_str(), "invoice-")));
    measure(&Visitor::signed_in(&world, &world.token("cat", &[])), &routes);

    let world = World::start();
    let people =
        Vec::from_iter((0..PEOPLE).map(|one| Visitor::signed_in(&world, &world.token(&format!("p{one}"), &[]))));
    for number in 0..size {
        let (at, name) = (number.to_string(), format!("d{}/e{}/{number}.md", number % 40, number / 40 % 40));
        people[number % PEOPLE].post("/p/demo/new", &[("at", &at), ("name", &name), ("text", &at)]).is(303, &[]);
    }
    assert_eq!(world.change(), size as u64);
    measure(
        &people[0],
        &[
            ("/p/demo/history", "Undo session"),
            ("/p/demo/history?user=p3", "Undo session"),
            ("/p/demo/history/d0/e0/0.md", "change 1"),
            ("/p/demo/files/d0/e0", "0.md"),
        ],
    );
}
