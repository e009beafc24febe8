//! The wheel, installed outside the checkout, and the client's own tests on it.

use ws_tests::harness::kubernetes::in_repository;
use ws_tests::harness::*;

/// The environment is not on the PATH: the package must find its own programs. Nothing is downloaded.
fn install_and_test(install: &str, tests: &str) {
    let Some(tools) = python_tools() else { return };
    let (world, path) = (World::stopped(), format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    let script = format!(
        r#"python3 -m venv --without-pip --system-site-packages fresh
        {install}
        fresh/bin/python "$SOURCE/tests/python/test_client.py" {tests}"#
    );
    let mut shell = world.command("bash");
    shell
        .env("PATH", path)
        .env("SOURCE", in_repository(""))
        .env("WS_PROGRAMS", static_programs())
        .env_remove("WS_SERVER");
    // With 0, this variable of pip's turns the isolation off.
    shell.env("PIP_NO_BUILD_ISOLATION", "0").env("PIP_NO_INDEX", "1").env("PYTHONDONTWRITEBYTECODE", "1");
    shell.args(["-ec", &script]).run().ok();
}

#[test]
fn the_wheel_is_for_any_linux_and_passes_the_clients_tests() {
    let install = r#""$SOURCE/scripts/wheel" dist
        fresh/bin/python -m pip install dist/ws_workspaces-*manylinux_2_17*musllinux*.whl"#;
    install_and_test(install, "");
}

#[test]
fn from_a_git_url_it_does_the_main_job() {
    let install = r#"mkdir copy && cp -r "$SOURCE"/{pyproject.toml,Cargo.toml,LICENSE,docs,python} copy
        git -C copy init -q && git -C copy add . && git -C copy -c user.name=Test -c user.email=test@example.com commit -qm Copy
        fresh/bin/python -m pip install "git+file://$PWD/copy""#;
    install_and_test(install, "-k folder");
}
