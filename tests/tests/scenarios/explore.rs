use serde_json::{Value, json};
use ws_tests::harness::documents::pdf;
use ws_tests::harness::model::{Line, Rule, ScriptedModel, calls};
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
    explore_with(member, ScriptedModel::start(script), options)
}

fn explore_with(member: &Member, model: ScriptedModel, options: &[&str]) -> (Ran, ScriptedModel) {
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

/// With what Gemini and DeepSeek add to their messages.
fn thoughtful_read() -> Value {
    let function = json!({"name": "read", "arguments": "{ \"path\": \"notes.md\" }"});
    let signature = json!({"google": {"thought_signature": "c2lnbmVk"}});
    let call = json!({"id": "a1B2c3D4e", "type": "function", "function": function, "extra_content": signature});
    json!({"role": "assistant", "content": null, "reasoning_content": "First the notes.", "tool_calls": [call]})
}

#[test]
fn it_keeps_the_rules_of_strict_endpoints() {
    let (_world, ben) = library();
    let rules: [Rule; 4] = [
        |request| {
            let message = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.";
            request.get("max_tokens").map(|_| json!({"error": {"message": message}}))
        },
        |request| request.get("max_completion_tokens").map(|_| json!({"detail": "Extra inputs are not permitted"})),
        |request| {
            let is_changed = |message: &Value| message["role"] == "assistant" && *message != thoughtful_read();
            items(&request["messages"]).iter().any(is_changed).then(|| json!([{"error": {"message": "no signature"}}]))
        },
        |request| {
            let is_wrong = |pair: &[Value]| pair[0]["role"] == "tool" && pair[1]["role"] == "user";
            items(&request["messages"]).windows(2).any(is_wrong).then(|| json!({"message": "Unexpected role 'user'"}))
        },
    ];
    for rule in rules {
        let model = ScriptedModel::enforcing(vec![Line::Says(thoughtful_read()), calls(&[FINISH])], rule, u64::MAX);
        let (ran, model) = explore_with(&ben, model, &["--steps", "2"]);
        assert_eq!((ran.err.clone(), ran.json()), (String::new(), finding()));
        assert!(model.answers()[0].ends_with("Call finish now."));
    }
}

#[test]
fn it_says_why_an_endpoint_refuses_and_what_to_set_if_one_cuts_the_context() {
    let (_world, ben) = library();
    let shapes: [Rule; 4] = [
        |_| Some(json!({"object": "error", "message": "the real cause", "type": "invalid_request_error"})),
        |_| Some(json!({"object": "error", "message": {"detail": [{"type": "missing", "msg": "the real cause"}]}})),
        |_| Some(json!([{"error": {"code": 400, "message": "the real cause", "status": "INVALID_ARGUMENT"}}])),
        |_| Some(json!({"error": "the real cause"})),
    ];
    for shape in shapes {
        explore_with(&ben, ScriptedModel::enforcing(Vec::new(), shape, 0), &[]).0.fails(1, &["400", "the real cause"]);
    }
    ben.write("long.md", numbered_lines("a line of some length", 1000));
    let script = vec![calls(&[("read", r#"{"path": "long.md"}"#); 8]), calls(&[FINISH])];
    for (context, warns) in [(4096, true), (32_768, false)] {
        let (ran, _) = explore_with(&ben, ScriptedModel::enforcing(script.clone(), |_| None, context), &[]);
        assert_eq!(ran.err.contains("only 4096 tokens") && ran.err.contains("OLLAMA_CONTEXT_LENGTH"), warns, "{ran:?}");
    }
}
