//! What a server reads while folders only watch, and that they still hear of everything.

use ws_tests::harness::*;

const FOLDERS: usize = 6;

fn reads(world: &World, call: &str) -> u64 {
    world.metric(&format!(r#"ws_database_seconds_count{{call="{call}"}}"#))
}

/// The gets and scans in a spell, by the count of the server's own background scans, which stands in for a clock.
fn reads_in_a_spell(world: &World) -> (u64, u64) {
    let (gets, scans) = (reads(world, "get"), reads(world, "scan"));
    wait_until("the server has made its rounds", || reads(world, "scan") >= scans + 24);
    (reads(world, "get") - gets, reads(world, "scan") - scans)
}

fn idle_folders_cost_no_read_each(world: World) {
    let folders: Vec<_> = (0..FOLDERS).map(|number| world.join(&format!("user{number}"))).collect();
    world.ctl(&["webhook", "add", "demo", &format!("http://{}", World::stopped().address)]).ok();
    // One get a second, for revocations, beside eight scans or so. A get for each folder would be six more.
    wait_until("it is at rest", || reads_in_a_spell(&world).0 <= 5);

    folders[0].save("a.md", "text");
    world.set("protect=a.md");
    for folder in &folders {
        folder.wait_for("a.md", "text");
        wait_until("it has the setting", || folder.status()["protected"][0] == "a.md");
    }
    world.ctl(&["token", "revoke", &folders[1].variables["WS_TOKEN"]]).ok();
    folders[1].wait_for_state("offline");
    world.ctl(&["project", "delete", "demo"]).ok();
    folders[2].wait_for_state("offline");
}

#[test]
fn on_sqlite() {
    idle_folders_cost_no_read_each(World::start());
}

#[test]
fn on_dynamodb() {
    let Some(dynamodb) = DynamoDb::start() else { return };
    idle_folders_cost_no_read_each(dynamodb.world().started());
}
