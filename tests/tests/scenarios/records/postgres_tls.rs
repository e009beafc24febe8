//! Which certificates of Postgres are trusted. `psql` gives the expected answers.

use std::fs;

use ws_tests::harness::*;

use super::refusal;

#[test]
fn the_certificate_of_postgres_is_checked_whenever_libpq_checks_it() {
    let Some(postgres) = Postgres::start() else { return };
    let world = World::stopped().with("WSD_DATABASE", &postgres.url()).started();
    world.kill_server();
    let [right, wrong] = ["right.pem", "wrong.pem"].map(|name| Authority::new(&world.path(name)));
    let agree = |query: &str, variables: &[(&str, &str)], connects: bool| {
        let url = format!("{}?{}", postgres.url(), query.replace("RIGHT", &right.file).replace("WRONG", &wrong.file));
        let psql = postgres.command("psql").envs(variables.iter().copied()).args([&url, "-c", "SELECT"]).run();
        assert_eq!(psql.code == 0, connects, "{query} {psql:?}");
        let ours = world.wsd(&["check"]).envs(variables.iter().copied()).env("WSD_DATABASE", url).run();
        if connects { drop(ours.ok()) } else { ours.fails(1, &["invalid peer certificate", "sslrootcert"]) }
    };
    postgres.use_tls(&right, "another-name.invalid");
    agree("sslmode=require", &[], true);
    agree("sslmode=require&sslrootcert=RIGHT", &[], true);
    agree("sslmode=require&sslrootcert=WRONG", &[], false);
    agree("sslmode=verify-ca&sslrootcert=WRONG", &[], false);
    agree("sslmode=verify-full&sslrootcert=RIGHT", &[], false);
    agree("sslmode=require", &[("PGSSLROOTCERT", &wrong.file)], false);
    agree("sslrootcert=WRONG", &[("PGSSLMODE", "require")], false);
    agree("sslrootcert=WRONG", &[], true);
    fs::create_dir_all(world.path("home/.postgresql")).unwrap();
    fs::copy(&wrong.file, world.path("home/.postgresql/root.crt")).unwrap();
    let (home, data) = (world.path("home"), world.data());
    agree("sslmode=require", &[("HOME", home.to_str().unwrap()), ("WSD_DATA", data.to_str().unwrap())], false);

    postgres.use_tls(&right, &postgres.address.ip().to_string());
    agree("sslmode=verify-full&sslrootcert=RIGHT", &[], true);

    let with = |command, query: &str| {
        let mut wsd = world.wsd(&[command]);
        wsd.env("WSD_DATABASE", format!("{}?{query}", postgres.url()));
        wsd
    };
    with("check", "sslrootcert=system").env("SSL_CERT_FILE", &right.file).run().ok();
    with("check", "sslrootcert=system").env("SSL_CERT_FILE", &wrong.file).run().fails(1, &["certificate"]);
    with("check", "sslrootcert=right.pem").run().fails(0, &["certificate is not checked"]);
    refusal(&mut with("serve", "sslmode=require&sslrootcert=absent.pem")).fails(1, &["sslrootcert, absent.pem"]);
    refusal(&mut with("serve", "sslmode=require&sslrootcert=wsd.log")).fails(1, &["holds no certificate"]);
}
