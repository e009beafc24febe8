use serde_json::{Value, json};
use ws_tests::harness::documents::pdf;
use ws_tests::harness::model::{Line, ScriptedModel, calls};
use ws_tests::harness::*;

const KEY: &str = "sk-very-secret";
const FINISH: (&str, &str) = ("finish", r#"{"findings": [{"path": "./docs/port.pdf", "quote": "fees  rose\nto 7"}]}"#);

fn library() -> (World, Member) {
    let world = World::start();
    let (_, ben) = world
        .pair(&[("docs/port.pdf", &pdf(&["Cover", "Harbour fees rose to 7"])), ("notes.md", b"Ask about tides\n")]);
    ben.manifest();
    (world, ben)
}

fn explore(member: &Member, script: Vec<Line>, options: &[&str]) -> (Ran, ScriptedModel) {
    let model = ScriptedModel::start(script);
    let variables = [("WS_MODEL_URL", model.url.as_str()), ("WS_MODEL", "small"), ("WS_MODEL_KEY", KEY)];
    let ran = member.wsctl(&["explore", "--json", "What are the harbour fees?"]).args(options).envs(variables).run();
    assert!(!ran.err.contains(KEY), "{ran:?}");
    (ran, model)
}

fn finding() -> Value {
    json!([{"path": "docs/port.pdf", "snippets": [{"line": 6, "page": 2, "text": "fees rose to 7"}], "text": "_workspace/text/docs/port.pdf.md"}])
}

#[test]
fn the_model_uses_every_tool_and_only_what_the_files_say_comes_back() {
    let (_world, ben) = library();
    let looks = [
        ("list", "", "docs/ (1 file)\nnotes.md\n"),
        ("manifest", r#"{"path": "/"}"#, r#""pages":2"#),
        ("search", r#"{"query": "tide"}"#, "notes.md\n  line 1: Ask about tides"),
        ("grep", r#"{"pattern": "ROSE to \\d", "path": "docs"}"#, "page 2, line 6: Harbour fees rose to 7"),
        ("read", r#"{"path": "_workspace/text/docs/port.pdf.md", "page": 2}"#, "[page 2]\n6: Harbour fees rose to 7\n"),
        ("finish", r#"{"findings": [{"path": "docs/port.pdf", "quote": "fees rose to 8"}]}"#, "does not say"),
    ];
    let (ran, model) =
        explore(&ben, vec![calls(&looks.map(|(name, arguments, _)| (name, arguments))), calls(&[FINISH])], &[]);
    assert_eq!((ran.err.clone(), ran.json()), (String::new(), finding()));
    assert_eq!(model.answers().len(), looks.len());
    model
        .answers()
        .iter()
        .zip(looks)
        .for_each(|(answer, (.., expected))| assert!(answer.contains(expected), "{answer}"));
    let first = &model.requests()[0];
    assert_eq!((&first["model"], &first["authorization"]), (&json!("small"), &json!(format!("Bearer {KEY}"))));
}

#[test]
fn its_tools_reach_nothing_outside_the_project() {
    let (_world, ben) = library();
    ben.shell("echo hunter2 | tee .env ../outside; ln -s ../outside link; ln -s .. up; ln -sf $PWD/../outside _workspace/text/docs/port.pdf.md");
    let outside = ben.root.with_file_name("outside");
    let reads =
        ["../outside", outside.to_str().unwrap(), "link", "up/outside", ".env", ".ws/texts.json", "docs/port.pdf"]
            .map(|path| json!({"path": path}).to_string());
    let others =
        [("grep", r#"{"pattern": "hunter."}"#), ("search", r#"{"query": "hunter2"}"#), ("list", r#"{"path": ".."}"#)];
    let script = vec![
        calls(&reads.each_ref().map(|path| ("read", path.as_str()))),
        calls(&others),
        calls(&[("finish", r#"{"findings": []}"#)]),
    ];
    let (ran, model) = explore(&ben, script, &[]);
    assert_eq!((ran.json(), model.answers().len()), (json!([]), 10));
    assert!(
        model.answers().iter().all(|answer| answer.starts_with("error:") || answer == "Nothing found."),
        "{:?}",
        model.answers()
    );
}

#[test]
fn it_gets_past_malformed_calls_rate_limits_and_an_answer_that_never_comes() {
    let (_world, ben) = library();
    let malformed =
        [("read", "{broken"), ("delete", "{}"), ("read", r#"{"path": 7}"#), ("grep", r#"{"pattern": "("}"#)];
    let script = vec![
        Line::Refuses(429, 1),
        calls(&malformed),
        Line::Garbles,
        Line::Says(json!({"content": "The fees are 9."})),
        Line::Refuses(503, 0),
        Line::Says(json!({"tool_calls": [7, {"function": {"name": "list", "arguments": {"path": "docs"}}}]})),
        Line::Hangs,
        calls(&[FINISH]),
    ];
    let (ran, model) = explore(&ben, script, &["--timeout", "30s"]);
    assert_eq!((ran.err.clone(), ran.json(), model.requests().len()), (String::new(), finding(), 8));
    let answers = model.answers();
    assert!(
        answers[..5].iter().all(|answer| answer.starts_with("error:")) && answers[5] == "docs/port.pdf\n",
        "{answers:?}"
    );
}

#[test]
fn out_of_budget_it_gives_the_best_so_far_and_without_a_model_it_points_to_search() {
    let (_world, ben) = library();
    let read = calls(&[("read", r#"{"path": "notes.md"}"#)]);
    let cases: [(Line, &[&str], &str, usize); 4] = [
        (read.clone(), &["--steps", "3"], "steps ran out", 3),
        (read.clone(), &["--tokens", "2200"], "tokens ran out", 2),
        (Line::Refuses(429, 3600), &[], "429", 2),
        (Line::Refuses(400, 0), &[], "400", 2),
    ];
    for (then, options, why, requests) in cases {
        let (ran, model) = explore(&ben, vec![read.clone(), then], options);
        assert!(ran.err.contains(why) && ran.err.contains("best found so far"), "{ran:?}");
        let hits = ran.json();
        assert_eq!(
            (&hits[0]["path"], &hits[1]["path"], model.requests().len()),
            (&json!("notes.md"), &json!("docs/port.pdf"), requests)
        );
    }
    let (ran, _) = explore(&ben, vec![Line::Hangs], &["--timeout", "1s"]);
    assert!(ran.err.contains("time") && ran.json()[0]["snippets"][0]["page"] == 2);
    explore(&ben, vec![Line::Refuses(401, 0)], &[]).0.fails(1, &["401", "WS_MODEL_KEY"]);
    ben.ctl(&["explore", "fees?"]).fails(1, &["no model is set", "wsctl search"]);
}
